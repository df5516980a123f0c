package admission

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/policies"
)

var errNoCluster = errors.New("no cluster is configured")

// A requestCluster reads each thing once for one object, so that all of its policies see the same.
type requestCluster struct {
	cluster     policies.Cluster
	namespace   func() (map[string]any, error)
	inventories map[string]func() (*policies.Inventory, error)
}

func (c *requestCluster) orNil() policies.Cluster {
	if c.cluster == nil {
		return nil
	}
	return c
}

// Namespace is only ever asked for the object's own.
func (c *requestCluster) Namespace(ctx context.Context, name string) (map[string]any, error) {
	if c.cluster == nil {
		return nil, errNoCluster
	}
	if c.namespace == nil {
		c.namespace = sync.OnceValues(func() (map[string]any, error) { return c.cluster.Namespace(ctx, name) })
	}
	return c.namespace()
}

func (c *requestCluster) Inventory(ctx context.Context, needs []policies.Need) (*policies.Inventory, error) {
	key := fmt.Sprint(needs)
	if c.inventories == nil {
		c.inventories = map[string]func() (*policies.Inventory, error){}
	}
	if c.inventories[key] == nil {
		c.inventories[key] = sync.OnceValues(func() (*policies.Inventory, error) { return c.cluster.Inventory(ctx, needs) })
	}
	return c.inventories[key]()
}

func (c *requestCluster) labels(ctx context.Context, name string) (map[string]string, error) {
	namespace, err := c.Namespace(ctx, name)
	switch {
	case err != nil:
		return nil, fmt.Errorf("namespaceSelector: read namespace %s: %w", name, err)
	case namespace == nil:
		return nil, fmt.Errorf("namespaceSelector: there is no namespace %s", name)
	}
	return (&unstructured.Unstructured{Object: namespace}).GetLabels(), nil
}

// Objects is a cluster that holds just these objects, as a test's inventory does.
func Objects(objects []map[string]any) policies.Cluster { return newOverlay(objects, nil) }

// An overlay is a set of objects, as if they had been written to the cluster beneath it, if there is one.
type overlay struct {
	beneath    policies.Cluster
	namespaces map[string]map[string]any
	items      func() ([]policies.Item, error)
	// assume has an unknown namespace read as one that was just created.
	assume bool

	mutex       sync.Mutex
	inventories map[*policies.Inventory]*policies.Inventory // by the snapshot beneath
}

func newOverlay(objects []map[string]any, beneath policies.Cluster) *overlay {
	o := &overlay{beneath: beneath, namespaces: map[string]map[string]any{}, inventories: map[*policies.Inventory]*policies.Inventory{}}
	for _, object := range objects {
		if u := (unstructured.Unstructured{Object: object}); u.GetKind() == "Namespace" && u.GetAPIVersion() == "v1" {
			o.namespaces[u.GetName()] = object
		}
	}
	o.items = sync.OnceValues(func() ([]policies.Item, error) { return newItems(objects) })
	return o
}

func newItems(objects []map[string]any) ([]policies.Item, error) {
	items := make([]policies.Item, len(objects))
	for i, object := range objects {
		var err error
		if items[i], err = policies.NewItem(object); err != nil {
			return nil, err
		}
	}
	return items, nil
}

func (o *overlay) Namespace(ctx context.Context, name string) (namespace map[string]any, err error) {
	if namespace = o.namespaces[name]; namespace == nil && o.beneath != nil {
		namespace, err = o.beneath.Namespace(ctx, name)
	}
	if namespace == nil && err == nil && o.assume {
		namespace = map[string]any{"apiVersion": "v1", "kind": "Namespace", "metadata": map[string]any{"name": name}}
		applyDefaults(namespace)
	}
	return namespace, err
}

func (o *overlay) Inventory(ctx context.Context, needs []policies.Need) (*policies.Inventory, error) {
	items, err := o.items()
	if err != nil {
		return nil, err
	}
	var beneath *policies.Inventory
	if o.beneath != nil {
		if beneath, err = o.beneath.Inventory(ctx, needs); err != nil || len(items) == 0 {
			return beneath, err
		}
	}
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if o.inventories[beneath] == nil {
		if beneath != nil {
			items = slices.Concat(beneath.Items(), items)
		}
		o.inventories[beneath] = policies.NewInventory(items)
	}
	return o.inventories[beneath], nil
}
