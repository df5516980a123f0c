package operator

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/kube/watch"
	"postern.dev/postern/internal/operator/binding"
	"postern.dev/postern/kubeclient"
)

// mirrorTolerance is how long a mirror answers from memory while its watch is failing.
const mirrorTolerance = 10 * time.Second

type memory = watch.Mirror[*unstructured.Unstructured]

// A mirror is a binding.Reader. It answers from memory where it can trust it, and else from the cluster.
type mirror struct {
	binding.Source
	client *kubeclient.Client

	mu       sync.RWMutex
	memories map[string]*memory // by the namespace watched, once run has begun
}

func (m *mirror) run(ctx context.Context, health *watchHealth) {
	memories := map[string]*memory{}
	var watches sync.WaitGroup
	for _, namespace := range m.ListIn() {
		kept := watch.NewMirror(m.live(namespace), health.options(ctx, m.Resource))
		memories[namespace] = kept
		watches.Go(func() { _ = kept.Run(ctx) }) // it returns only when ctx ends
	}
	m.mu.Lock()
	m.memories = memories
	m.mu.Unlock()
	watches.Wait()
}

// synced fails until the first list is in.
func (m *mirror) synced() error {
	for _, namespace := range m.ListIn() {
		kept := m.memoryOf(namespace)
		if kept == nil {
			return fmt.Errorf("%s have not been listed yet", m.Resource.Plural)
		}
		select {
		case <-kept.Synced():
		default:
			return kept.Err(0)
		}
	}
	return nil
}

func (m *mirror) memoryOf(namespace string) *memory {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if everywhere := m.memories[""]; everywhere != nil {
		return everywhere
	}
	return m.memories[namespace]
}

func (m *mirror) trusted(namespace string) (*memory, bool) {
	kept := m.memoryOf(namespace)
	return kept, kept != nil && kept.Err(mirrorTolerance) == nil
}

func (m *mirror) live(namespace string) kubeclient.Collection[*unstructured.Unstructured] {
	return kubeclient.For[*unstructured.Unstructured](m.client, m.Resource).In(namespace)
}

func (m *mirror) covers(namespace, name string) bool {
	if m.Resource == kubeclient.Namespaces {
		namespace = name
	}
	return len(m.Namespaces) == 0 || match.AnyGlob(m.Namespaces, namespace)
}

func (m *mirror) Get(ctx context.Context, namespace, name string) (*unstructured.Unstructured, error) {
	if !m.Resource.Namespaced {
		namespace = ""
	}
	if name == "" || !m.covers(namespace, name) {
		return nil, apierrors.NewNotFound(schema.GroupResource{Group: m.Resource.Group, Resource: m.Resource.Plural}, name)
	}
	if kept, ok := m.trusted(namespace); ok {
		if object, found := kept.Get(namespace, name); found {
			return object, nil
		}
	}
	return m.live(namespace).Get(ctx, name)
}

func (m *mirror) List(ctx context.Context, namespace string) ([]*unstructured.Unstructured, error) {
	sources := m.ListIn()
	if !m.Resource.Namespaced {
		namespace = ""
	} else if namespace != "" {
		if !m.covers(namespace, "") {
			return nil, nil
		}
		sources = []string{namespace}
	}
	var all []*unstructured.Unstructured
	for _, source := range sources {
		if kept, ok := m.trusted(source); ok {
			all = append(all, kept.List()...)
			continue
		}
		objects, err := m.live(source).Collect(ctx, kubeclient.ListOptions{})
		if err != nil {
			return nil, fmt.Errorf("list %s: %w", m.Resource.Plural, err)
		}
		all = append(all, objects...)
	}
	return slices.DeleteFunc(all, func(object *unstructured.Unstructured) bool {
		return namespace != "" && object.GetNamespace() != namespace || !m.covers(object.GetNamespace(), object.GetName())
	}), nil
}
