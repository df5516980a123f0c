// Package stored is the policy source cluster://, which is the policies that are stored as the cluster's own objects.
// Start at [Source.Read]. Package load compiles what it gives, and package controller reports back to the objects.
package stored

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/internal/state/cache"
	"postern.dev/postern/kubeclient"
)

// Address names this source among the others.
const Address = "cluster://"

const (
	// MaxAge is how old a snapshot gets where nothing watches the cluster.
	MaxAge = 10 * time.Second
	// unwatchedMaxAge is how often a watching source asks for what it does not watch: which tools are running, and the last good versions.
	unwatchedMaxAge = 3 * time.Second
	parallelLists   = 8
)

// A Source reads the cluster's policies. With no Client it finds none.
type Source struct {
	Client *kubeclient.Client
	Module naming.Module
	// Namespaces are those whose objects reach the whole cluster. Only their ConfigMaps are read.
	Namespaces []string
	// Cache, if set, shares each snapshot between processes that do not watch.
	Cache *cache.Cache
	Now   func() time.Time

	changes changes

	reading  sync.Mutex
	content  content
	snapshot *Snapshot
	nextRead time.Time
	failure  error
}

// content is what has been read, in the form that is shared.
type content struct {
	// AsOf is when the reading began.
	AsOf     time.Time                    `json:"asOf"`
	Defined  map[string]bool              `json:"defined"`
	Running  map[Tool]bool                `json:"running"`
	LastGood []*unstructured.Unstructured `json:"lastGood"`
	// Lists are by their collection's key.
	Lists map[string]list `json:"lists"`
}

// Read gives the objects as they are now, or without [Source.Watch] as they were at most [MaxAge] ago.
// With an error it gives what it last knew of the part that failed, or nil if it has never known the whole.
func (s *Source) Read(ctx context.Context) (*Snapshot, error) {
	if s.Client == nil {
		return &Snapshot{}, nil
	}
	s.reading.Lock()
	defer s.reading.Unlock()

	if s.changes.watching.Load() && s.snapshot != nil {
		s.failure = s.readChanges(ctx)
	} else if s.snapshot == nil || !s.Now().Before(s.nextRead) {
		s.failure = s.readAll(ctx)
	}
	if s.failure != nil {
		return s.snapshot, fault.Unavailable.Errorf("policies %s: %w", Address, s.failure)
	}
	return s.snapshot, nil
}

// readAll pauses after a failure, so that an apiserver that does not answer does not delay every request.
func (s *Source) readAll(ctx context.Context) error {
	if !s.loadShared(ctx) {
		if err := s.read(ctx, func(string) bool { return true }); err != nil {
			s.nextRead = s.Now().Add(MaxAge / 2)
			return err
		}
		s.share(ctx)
	}
	s.nextRead = s.content.AsOf.Add(MaxAge)
	return nil
}

func (s *Source) readChanges(ctx context.Context) error {
	changed := s.changes.take()
	if len(changed) == 0 && s.Now().Sub(s.content.AsOf) < unwatchedMaxAge {
		return s.failure
	}
	err := s.read(ctx, func(key string) bool { return changed[key] })
	if err != nil {
		s.changes.mark(slices.Collect(maps.Keys(changed))...)
	}
	s.changes.follow(s.collections(s.content.Defined), s.content.Lists)
	return err
}

// read asks again for what has changed, and for what is not known yet.
func (s *Source) read(ctx context.Context, hasChanged func(key string) bool) (err error) {
	next := s.content
	next.AsOf = s.Now()
	if hasChanged(definitionsKey) {
		if next.Defined, err = s.readDefinitions(ctx); err != nil {
			return err
		}
	}
	if next.Running, err = s.readRunning(ctx); err != nil {
		return err
	}
	if next.LastGood, err = s.readLastGood(ctx); err != nil {
		return err
	}
	next.Lists, err = s.readLists(ctx, s.collections(next.Defined), hasChanged)
	if err != nil && s.snapshot == nil {
		return err
	}
	s.keep(next)
	return err
}

// readDefinitions goes by the definitions and not by discovery, which may leave out a kind that still has objects.
func (s *Source) readDefinitions(ctx context.Context) (map[string]bool, error) {
	resource := kubeclient.CustomResourceDefinitions
	definitions, err := kubeclient.For[*metav1.PartialObjectMetadata](s.Client, resource).Collect(ctx, kubeclient.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", resource.Plural, err)
	}
	defined := map[string]bool{}
	for _, definition := range definitions {
		defined[definition.Name] = true
	}
	return defined, nil
}

func (s *Source) readRunning(ctx context.Context) (map[Tool]bool, error) {
	configurations := kubeclient.For[*metav1.PartialObjectMetadata](s.Client, kubeclient.Resource{
		Group: admissionv1.GroupName, Version: "v1", Kind: "ValidatingWebhookConfiguration", Plural: "validatingwebhookconfigurations",
	})
	running := map[Tool]bool{}
	for tool, name := range Webhooks {
		_, err := configurations.Get(ctx, name)
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, fmt.Errorf("look for the webhook of %s: %w", tool, err)
		}
		running[tool] = err == nil
	}
	return running, nil
}

// keep makes the snapshot of some content.
func (s *Source) keep(c content) {
	known := map[*unstructured.Unstructured]*Object{}
	if s.snapshot != nil {
		for _, o := range s.snapshot.Objects {
			known[o.Unstructured] = o
		}
	}
	byAddress := map[string]*Object{} // a ConfigMap may have both labels
	for _, l := range c.Lists {
		for _, item := range l.Items {
			o := known[item]
			if o == nil {
				o = NewObject(l.Resource, item)
			}
			byAddress[o.Address()] = o
		}
	}

	snapshot := &Snapshot{Running: c.Running, Defined: c.Defined, LastGood: map[string]*Object{}}
	for _, version := range c.LastGood {
		o := NewObject(kubeclient.Resource{Group: version.GroupVersionKind().Group}, version)
		snapshot.LastGood[o.Address()] = o
	}
	snapshot.Objects = slices.SortedFunc(maps.Values(byAddress), func(a, b *Object) int { return cmp.Compare(a.Address(), b.Address()) })
	snapshot.Digest = snapshot.digest()
	s.content, s.snapshot = c, snapshot
}

// Template reads the template of a constraint's kind as it is at this moment.
func (s *Source) Template(ctx context.Context, constraint *Object) (*Object, error) {
	resource := Templates.resource(Templates.Versions[0])
	template, err := kubeclient.For[*unstructured.Unstructured](s.Client, resource).Get(ctx, constraint.Resource.Plural)
	if err != nil {
		return nil, err
	}
	return NewObject(resource, template), nil
}

// IsConfined reports whether an object reaches only its own namespace.
func (s *Source) IsConfined(o *Object) bool {
	return o.GetNamespace() != "" && !slices.Contains(s.Namespaces, o.GetNamespace())
}
