// Package stack keeps what environments have in common: the operator's CRDs,
// kro definitions and singletons.
//
// Each has a record of its own, and that record, not any environment's plan,
// says what it should be. So environments that were planned at different
// times never undo each other's writes.
package stack

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/kube/ready"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/internal/state/record"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/plan"
)

// Label marks the objects that environments share.
const Label = "postern.dev/shared"

// Options are what a [Registry] works with.
type Options struct {
	Module naming.Module
	// Home keeps the records.
	Home *kubeclient.Client
	// Cluster gives the client of a named cluster, and Home for "".
	Cluster func(ctx context.Context, name string) (*kubeclient.Client, error)
	Grant   apply.Grant
	// Timeout is how long after its write a definition or singleton may still be on its way.
	Timeout time.Duration
	Now     func() time.Time
}

// A Registry holds the definitions and singletons of every cluster of a module.
type Registry struct {
	options   Options
	owner     apply.Owner
	records   *record.Store[stackRecord]
	manifests *record.Chunks
}

// NewRegistry makes a registry. It does not connect.
func NewRegistry(options Options) *Registry {
	labels := options.Module.Labels()
	labels[Label] = "true"
	return &Registry{
		options:   options,
		owner:     apply.Owner{Manager: string(options.Module) + ".shared", Labels: labels},
		records:   record.NewStore(options.Home, options.Module, record.Kind[stackRecord]{Name: "stack", Format: 1}),
		manifests: record.NewChunks(options.Home, options.Module, "manifest"),
	}
}

// A stackRecord is the wish for one shared object in one cluster.
type stackRecord struct {
	Cluster string `json:"cluster,omitempty"`
	// Name is a singleton's key, or a definition's Kind/name.
	Name   string    `json:"name"`
	Object apply.Ref `json:"object"`
	// Defines is set for a definition, and Fingerprint for a singleton.
	Defines     *plan.Kind      `json:"defines,omitempty"`
	Fingerprint string          `json:"fingerprint,omitempty"`
	After       []string        `json:"after,omitempty"`
	Manifest    record.ChunkRef `json:"manifest"`
	Hash        string          `json:"hash"`

	Seal      string        `json:"seal,omitempty"`
	AppliedAt time.Time     `json:"appliedAt,omitzero"`
	Problem   apply.Problem `json:"problem,omitzero"`
	Removal   removal       `json:"removal,omitzero"`
}

// A removal is first proposed, which any provision can cancel, and then decided, which none can.
type removal struct {
	Proposal string `json:"proposal,omitempty"`
	Decided  bool   `json:"decided,omitempty"`
	// UID is of the object to delete, so that a late delete cannot take its successor.
	UID types.UID `json:"uid,omitempty"`
}

type entry = record.Record[stackRecord]

func recordKey(cluster, name string) string { return fmt.Sprintf("%s:%s", cluster, name) }

// A Member is a definition or a singleton as it stands.
type Member struct {
	Name   string
	Object apply.Ref
	ready.Verdict

	entry entry
	live  *unstructured.Unstructured
}

// AllReady reports whether instances can be made on top of the members.
func AllReady(members []Member) bool {
	for _, member := range members {
		if member.State != ready.Ready {
			return false
		}
	}
	return true
}

// Names gives what the registry calls the shared declarations of a plan, in their order.
func Names(shared []plan.Declaration) []string {
	var names []string
	for _, declaration := range shared {
		names = append(names, nameOf(declaration))
	}
	return names
}

func nameOf(declaration plan.Declaration) string {
	if declaration.Singleton != nil {
		return declaration.Singleton.Key
	}
	return apply.RefOf(declaration.Object()).String()
}

// A site is the registry's part of one cluster.
type site struct {
	*Registry
	cluster string
	client  *kubeclient.Client
	applier *apply.Applier
}

func (r *Registry) site(ctx context.Context, cluster string) (site, error) {
	client, err := r.options.Cluster(ctx, cluster)
	if err != nil {
		return site{}, err
	}
	return site{Registry: r, cluster: cluster, client: client, applier: apply.New(client, r.owner)}, nil
}
