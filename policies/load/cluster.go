package load

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"postern.dev/postern/policies"
	"postern.dev/postern/policies/bundle"
	"postern.dev/postern/policies/stored"
)

// clusterTimeout keeps an apiserver that does not answer from holding back the other sources for long.
const clusterTimeout = 20 * time.Second

// clusterState is the last poll of the cluster.
type clusterState struct {
	latest  *stored.Snapshot
	checked time.Time
	err     error
}

// Objects gives what became of the cluster's objects, or nil if the loader has no cluster.
func (l *Loader) Objects() *Objects { return l.objects.Load() }

func (l *Loader) pollCluster(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, clusterTimeout)
	defer cancel()

	l.cluster.checked = l.options.Now()
	l.cluster.latest, l.cluster.err = l.options.Cluster.Read(ctx)

	// A change of status alone is no reason to compile.
	if objects := l.objects.Load(); objects != nil && objects.Snapshot != l.cluster.latest && objects.Digest == l.cluster.latest.Digest {
		renewed := *objects
		renewed.Snapshot = l.cluster.latest
		l.objects.Store(&renewed)
	}
}

// revision is a digest of some bundles and of the cluster's latest objects.
func (l *Loader) revision(bundles []*bundle.Bundle) string {
	revision := bundle.Revision(bundles)
	if l.options.Cluster == nil {
		return revision
	}
	sum := sha256.Sum256([]byte(revision + l.cluster.latest.Digest))
	return fmt.Sprintf("%x", sum[:len(revision)/2])
}

// compileWithCluster compiles some bundles, with the cluster's latest objects if there is one.
func (l *Loader) compileWithCluster(bundles []*bundle.Bundle) (*policies.Set, error) {
	revision := l.revision(bundles)
	if l.options.Cluster == nil {
		return Compile(l.settingsFor(revision), bundles...)
	}
	objects, err := l.compileObjects(bundles, l.cluster.latest, l.settingsFor(revision))
	if err != nil {
		return nil, err
	}
	objects.Set.Revision, objects.Set.ReadOnly = revision, objects.Running[stored.Gatekeeper]
	l.objects.Store(objects)
	return objects.Set, nil
}
