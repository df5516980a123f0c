package inventory

import (
	"context"
	"iter"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/admission/offline"
	"postern.dev/postern/policies"
)

// Objects is a cluster that holds just these objects, as a policy test's inventory does.
func Objects(objects []map[string]any) policies.Cluster {
	return newOverlay(objects, slices.Values(objects), nil)
}

// Overlay is the cluster base, which may be nil, as it would be once objects were written to it.
// A namespace that neither has is taken to be new, with no labels of its own.
func Overlay(objects []map[string]any, base policies.Cluster) policies.Cluster {
	return LazyOverlay(objects, slices.Values(objects), base)
}

// LazyOverlay is Overlay for objects that are gone through only if a policy reads more than their Namespaces.
func LazyOverlay(namespaces []map[string]any, objects iter.Seq[map[string]any], base policies.Cluster) policies.Cluster {
	o := newOverlay(namespaces, objects, base)
	o.assumeNamespaces = true
	return o
}

type overlay struct {
	base             policies.Cluster
	objects          iter.Seq[map[string]any]
	namespaces       map[string]map[string]any
	own              func() (*policies.Inventory, error)
	assumeNamespaces bool
	joins            joins
}

func newOverlay(namespaces []map[string]any, objects iter.Seq[map[string]any], base policies.Cluster) *overlay {
	o := &overlay{
		base:       base,
		objects:    objects,
		namespaces: map[string]map[string]any{},
		own:        sync.OnceValues(func() (*policies.Inventory, error) { return inventoryOf(objects) }),
	}
	for _, object := range namespaces {
		u := unstructured.Unstructured{Object: object}
		if u.GroupVersionKind() == Namespaces[0] {
			o.namespaces[u.GetName()] = object
		}
	}
	return o
}

func (o *overlay) Namespace(ctx context.Context, name string) (namespace map[string]any, err error) {
	namespace = o.namespaces[name]
	if namespace == nil && o.base != nil {
		namespace, err = o.base.Namespace(ctx, name)
	}
	if namespace == nil && err == nil && o.assumeNamespaces {
		namespace = map[string]any{"apiVersion": "v1", "kind": "Namespace", "metadata": map[string]any{"name": name}}
		offline.ApplyDefaults(namespace)
	}
	return namespace, err
}

func (o *overlay) Authorize(ctx context.Context, question accessQuestion) (accessAnswer, error) {
	if authorizer, ok := o.base.(policies.Authorizer); ok {
		return authorizer.Authorize(ctx, question)
	}
	return accessAnswer{}, policies.ErrNoCluster
}

func (o *overlay) Inventory(ctx context.Context, needs []policies.Need) (*policies.Inventory, error) {
	own, err := o.own()
	if err != nil || o.base == nil {
		return own, err
	}
	base, err := o.base.Inventory(ctx, needs)
	if err != nil {
		return nil, err
	}
	return o.joins.of(needs, base, own), nil
}

func inventoryOf(objects iter.Seq[map[string]any]) (*policies.Inventory, error) {
	inventory := new(policies.Inventory)
	for object := range objects {
		item, err := policies.NewItem(object)
		if err != nil {
			return nil, err
		}
		inventory = inventory.With(item)
	}
	return inventory, nil
}
