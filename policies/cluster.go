package policies

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/admission/match"
)

// ErrNoCluster is the error of a policy that reads the cluster where there is none.
var ErrNoCluster = errors.New("no cluster is configured")

// A Cluster is where policies get what the review does not hold.
type Cluster interface {
	// Namespace returns a shared object, or nil if there is no such namespace.
	Namespace(ctx context.Context, name string) (map[string]any, error)
	// Metadata returns an object's metadata as it is now, or nil if there is no such object.
	Metadata(ctx context.Context, resource schema.GroupVersionResource, namespace, name string) (metav1.Object, error)
	// Inventory returns a snapshot that meets the needs. What cannot be read is an error, never empty.
	Inventory(ctx context.Context, needs []Need) (*Inventory, error)
}

// clusterReads reads each thing once for one request, so that all of its policies see the same.
type clusterReads struct {
	cluster Cluster
	done    Conversions
}

type (
	namespaceKey struct{}
	parentKey    struct{}
	inventoryKey string
)

// SetCluster lets the request, and those derived from it, read a cluster. It may be nil.
func (r *Request) SetCluster(ctx context.Context, cluster Cluster) {
	if cluster != nil {
		r.cluster = &clusterReads{cluster: cluster}
	}
	r.NamespaceLabels = func() (map[string]string, error) {
		namespace, err := r.NamespaceObject(ctx)
		switch {
		case err != nil:
			return nil, fmt.Errorf("namespaceSelector: read namespace %s: %w", r.Namespace, err)
		case namespace == nil:
			return nil, fmt.Errorf("namespaceSelector: there is no namespace %s", r.Namespace)
		}
		return (&unstructured.Unstructured{Object: namespace}).GetLabels(), nil
	}
	if r.Subresource != "" {
		r.Parent = func() (*match.Object, error) { return r.parent(ctx) }
	}
}

// parent reads the object that the request's subresource belongs to.
func (r *Request) parent(ctx context.Context) (*match.Object, error) {
	failed := func(err error) error {
		return fmt.Errorf("read the labels of %s %q: %w", r.Resource.GroupResource(), r.Name, err)
	}
	if r.cluster == nil {
		return nil, failed(ErrNoCluster)
	}
	return Convert(&r.cluster.done, parentKey{}, func() (*match.Object, error) {
		parent, err := r.cluster.cluster.Metadata(ctx, r.Resource, r.Namespace, r.Name)
		if parent == nil {
			return nil, failed(cmp.Or(err, match.ErrNoParent))
		}
		return &match.Object{
			Name: r.Name, Labels: parent.GetLabels(), Annotations: parent.GetAnnotations(), Deleting: parent.GetDeletionTimestamp() != nil,
		}, nil
	})
}

// NamespaceObject reads the object's Namespace, which must not be edited. It is nil if there is none.
func (r *Request) NamespaceObject(ctx context.Context) (map[string]any, error) {
	switch {
	case r.Namespace == "":
		return nil, nil
	case r.cluster == nil:
		return nil, ErrNoCluster
	}
	return Convert(&r.cluster.done, namespaceKey{}, func() (map[string]any, error) {
		return r.cluster.cluster.Namespace(ctx, r.Namespace)
	})
}

// Inventory reads a snapshot that meets the needs.
func (r *Request) Inventory(ctx context.Context, needs []Need) (*Inventory, error) {
	if r.cluster == nil {
		return nil, ErrNoCluster
	}
	return Convert(&r.cluster.done, inventoryKey(fmt.Sprint(needs)), func() (*Inventory, error) {
		return r.cluster.cluster.Inventory(ctx, needs)
	})
}
