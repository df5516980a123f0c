package kubeclient

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// A Collection is one resource of a cluster, read and written as T: a pointer
// to a k8s.io/api type or to a struct that embeds ObjectMeta,
// *unstructured.Unstructured, or *metav1.PartialObjectMetadata, for which only
// metadata crosses the wire. It is a small value; its options return copies.
type Collection[T metav1.Object] struct {
	client      *Client
	resource    Resource
	namespace   string
	subresource string
	strict      bool
	manager     string
}

// For gives the collection of a resource, across all namespaces.
func For[T metav1.Object](client *Client, resource Resource) Collection[T] {
	return Collection[T]{client: client, resource: resource}
}

// Resource is what the collection holds.
func (c Collection[T]) Resource() Resource { return c.resource }

// In narrows the collection to a namespace. A cluster-scoped resource ignores it.
func (c Collection[T]) In(namespace string) Collection[T] {
	c.namespace = namespace
	return c
}

// Sub aims the calls on one object at its subresource, such as "status".
func (c Collection[T]) Sub(subresource string) Collection[T] {
	c.subresource = subresource
	return c
}

// Strict makes the apiserver refuse a write with an unknown or repeated field.
func (c Collection[T]) Strict() Collection[T] {
	c.strict = true
	return c
}

// ManagedBy names the field manager of creates, updates and patches.
func (c Collection[T]) ManagedBy(manager string) Collection[T] {
	c.manager = manager
	return c
}

// Get reads one object.
func (c Collection[T]) Get(ctx context.Context, name string) (T, error) {
	path, err := c.objectPath(name)
	if err != nil {
		return *new(T), err
	}
	return c.exchange(ctx, Request{Path: path, Header: http.Header{}})
}

// Create stores a new object. On a subresource, such as a service account's
// "token", the object's name says whose.
func (c Collection[T]) Create(ctx context.Context, object T) (T, error) {
	return c.writeObject(ctx, http.MethodPost, object, "application/json", url.Values{})
}

// Update replaces an object. With a resourceVersion it is a compare-and-swap.
func (c Collection[T]) Update(ctx context.Context, object T) (T, error) {
	return c.writeObject(ctx, http.MethodPut, object, "application/json", url.Values{})
}

// ApplyOptions tune [Collection.Apply].
type ApplyOptions struct {
	// FieldManager owns the fields that are sent. It is required.
	FieldManager string
	// Force takes fields from other managers instead of failing with a conflict.
	Force bool
}

// Apply creates or changes an object by server-side apply. It claims every
// field that the object's JSON holds, so a typed object claims those zero
// values that its type does not omit.
func (c Collection[T]) Apply(ctx context.Context, object T, options ApplyOptions) (T, error) {
	if options.FieldManager == "" {
		return *new(T), errors.New("an apply needs a field manager")
	}
	query := url.Values{"fieldManager": {options.FieldManager}}
	if options.Force {
		query.Set("force", "true")
	}
	// JSON is YAML, and the apiserver refuses apply-patch+json.
	return c.writeObject(ctx, http.MethodPatch, object, string(types.ApplyYAMLPatchType), query)
}

// Patch changes an object by a JSON Patch, a merge patch or a strategic merge patch.
func (c Collection[T]) Patch(ctx context.Context, name string, patchType types.PatchType, patch []byte) (T, error) {
	path, err := c.objectPath(name)
	if err != nil {
		return *new(T), err
	}
	return c.write(ctx, Request{Method: http.MethodPatch, Path: path, Query: url.Values{}, Body: patch}, string(patchType))
}

// DeleteOptions tune [Collection.Delete].
type DeleteOptions struct {
	// UID and ResourceVersion, where set, must match, or the call is a conflict.
	UID             types.UID
	ResourceVersion string
	// Propagation defaults to Background for every kind, so that a Job takes its pods with it.
	Propagation metav1.DeletionPropagation
	// GracePeriodSeconds overrides the object's own.
	GracePeriodSeconds *int64
}

// Delete asks for an object's removal. Finalizers can keep it after a success.
func (c Collection[T]) Delete(ctx context.Context, name string, options DeleteOptions) error {
	path, err := c.objectPath(name)
	if err != nil {
		return err
	}
	wire := metav1.DeleteOptions{
		PropagationPolicy:  new(cmp.Or(options.Propagation, metav1.DeletePropagationBackground)),
		GracePeriodSeconds: options.GracePeriodSeconds,
		Preconditions:      &metav1.Preconditions{},
	}
	if options.UID != "" {
		wire.Preconditions.UID = &options.UID
	}
	if options.ResourceVersion != "" {
		wire.Preconditions.ResourceVersion = &options.ResourceVersion
	}
	if c.client.dryRun { // beside a body, the query's dryRun is ignored
		wire.DryRun = []string{metav1.DryRunAll}
	}
	body, err := json.Marshal(wire)
	if err == nil {
		_, err = c.client.call(ctx, Request{Method: http.MethodDelete, Path: path, Body: body})
	}
	return err
}

func (c Collection[T]) objectPath(name string) (string, error) {
	if c.subresource != "" {
		return c.resource.Path(c.namespace, name, c.subresource)
	}
	return c.resource.Path(c.namespace, name)
}

func (c Collection[T]) writeObject(ctx context.Context, method string, object T, contentType string, query url.Values) (T, error) {
	c.namespace = cmp.Or(c.namespace, object.GetNamespace())
	path, err := c.objectPath(object.GetName())
	// A create goes to the collection, once it is known which namespace's.
	if method == http.MethodPost && c.subresource == "" && (c.namespace != "" || !c.resource.Namespaced) {
		path, err = c.resource.Path(c.namespace)
	}
	if err != nil {
		return *new(T), err
	}
	body, err := c.encode(object, method == http.MethodPatch)
	if err != nil {
		return *new(T), fmt.Errorf("encode %s %q: %w", c.resource.Kind, object.GetName(), err)
	}
	return c.write(ctx, Request{Method: method, Path: path, Query: query, Body: body}, contentType)
}

func (c Collection[T]) write(ctx context.Context, request Request, contentType string) (T, error) {
	request.Header = http.Header{"Content-Type": {contentType}}
	if c.client.dryRun {
		request.Query.Set("dryRun", metav1.DryRunAll)
	}
	if c.manager != "" && !request.Query.Has("fieldManager") {
		request.Query.Set("fieldManager", c.manager)
	}
	if c.strict {
		request.Query.Set("fieldValidation", metav1.FieldValidationStrict)
	}
	return c.exchange(ctx, request)
}

func (c Collection[T]) exchange(ctx context.Context, request Request) (T, error) {
	request.Header.Set("Accept", c.accept("PartialObjectMetadata"))
	body, err := c.client.call(ctx, request)
	if err != nil {
		return *new(T), err
	}
	return c.decode(body)
}
