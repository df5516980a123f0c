package operator

import (
	"cmp"
	"context"
	"fmt"
	"slices"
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

type objectCache = watch.Cache[*unstructured.Unstructured]

// A mirror is the binding.Reader behind a capability.Mirror. It shows only the namespaces that were declared.
type mirror struct {
	source binding.Source
	caches map[string]*objectCache // by namespace, or one under "" for the whole cluster
}

func newMirror(source binding.Source, client *kubeclient.Client) *mirror {
	m := &mirror{source: source, caches: map[string]*objectCache{}}
	for _, namespace := range source.ListIn() {
		objects := kubeclient.For[*unstructured.Unstructured](client, source.Resource).In(namespace)
		m.caches[namespace] = watch.NewCache(objects, mirrorTolerance)
	}
	return m
}

// checkListed fails until every first list is in.
func (m *mirror) checkListed() error {
	for _, namespace := range m.source.ListIn() {
		if objects := m.caches[namespace]; !objects.Listed() {
			return objects.Err()
		}
	}
	return nil
}

// cacheOf gives the cache that holds a covered namespace.
func (m *mirror) cacheOf(namespace string) *objectCache {
	return cmp.Or(m.caches[namespace], m.caches[""])
}

func (m *mirror) covers(namespace, name string) bool {
	if m.source.Resource == kubeclient.Namespaces {
		namespace = name
	}
	return len(m.source.Namespaces) == 0 || match.AnyGlob(m.source.Namespaces, namespace)
}

func (m *mirror) Get(ctx context.Context, namespace, name string) (*unstructured.Unstructured, error) {
	if !m.source.Resource.Namespaced {
		namespace = ""
	}
	if name == "" || !m.covers(namespace, name) {
		return nil, m.notFound(name)
	}
	return m.cacheOf(namespace).Get(ctx, namespace, name)
}

func (m *mirror) notFound(name string) error {
	return apierrors.NewNotFound(schema.GroupResource{Group: m.source.Resource.Group, Resource: m.source.Resource.Plural}, name)
}

func (m *mirror) List(ctx context.Context, namespace string) ([]*unstructured.Unstructured, error) {
	namespaces := m.source.ListIn()
	if m.source.Resource.Namespaced && namespace != "" {
		if !m.covers(namespace, "") {
			return nil, nil
		}
		namespaces = []string{namespace}
	}

	var all []*unstructured.Unstructured
	for _, namespace := range namespaces {
		objects, err := m.cacheOf(namespace).List(ctx, namespace)
		if err != nil {
			return nil, fmt.Errorf("list %s: %w", m.source.Resource.Plural, err)
		}
		all = append(all, objects...)
	}
	return slices.DeleteFunc(all, func(o *unstructured.Unstructured) bool { return !m.covers(o.GetNamespace(), o.GetName()) }), nil
}
