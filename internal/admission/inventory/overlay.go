package inventory

import (
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/admission/offline"
	"postern.dev/postern/policies"
)

// Objects is a cluster that holds just these objects, as a policy test's inventory does.
func Objects(objects []map[string]any) policies.Cluster { return newOverlay(objects, nil) }

// Overlay is the cluster base, which may be nil, as it would be once objects were written to it.
// A namespace that neither has is taken to be new, with no labels of its own.
func Overlay(objects []map[string]any, base policies.Cluster) policies.Cluster {
	o := newOverlay(objects, base)
	o.assumeNamespaces = true
	return o
}

type overlay struct {
	base             policies.Cluster
	objects          []map[string]any
	namespaces       map[string]map[string]any
	items            func() ([]policies.Item, error)
	assumeNamespaces bool

	mutex  sync.Mutex
	merged map[*policies.Inventory]*policies.Inventory // by the base's inventory
}

func newOverlay(objects []map[string]any, base policies.Cluster) *overlay {
	o := &overlay{
		base:       base,
		objects:    objects,
		namespaces: map[string]map[string]any{},
		items:      sync.OnceValues(func() ([]policies.Item, error) { return newItems(objects) }),
		merged:     map[*policies.Inventory]*policies.Inventory{},
	}
	for _, object := range objects {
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
	items, err := o.items()
	if err != nil {
		return nil, err
	}

	var base *policies.Inventory
	if o.base != nil {
		base, err = o.base.Inventory(ctx, needs)
		if err != nil || len(items) == 0 {
			return base, err
		}
	}

	o.mutex.Lock()
	defer o.mutex.Unlock()
	if o.merged[base] == nil {
		if base != nil {
			items = slices.Concat(base.Items(), items)
		}
		o.merged[base] = policies.NewInventory(items)
	}
	return o.merged[base], nil
}
