package admission

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/admission/inventory"
	"postern.dev/postern/policies"
)

var namespaceKind = inventory.Namespaces[0]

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
