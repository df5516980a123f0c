package capability

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/operator/binding"
	"postern.dev/postern/kubeclient"
)

// A Mirror is a cache of one kind, for callbacks that cannot afford to ask the
// cluster. Every replica fills it before it is ready and keeps it fresh by a
// watch. On Lambda, and while its watch is failing, it reads through. In a check
// it also holds the inventory, and the other objects that are being checked.
//
// Its methods need the context of a callback, and return your own copies.
type Mirror[T metav1.Object] struct{ source *binding.Source }

// NewMirror declares a mirror of the kind that T holds; see [When] for T.
func NewMirror[T metav1.Object](c *Capability) Mirror[T] {
	source := sourceOf[T](callerPosition())
	c.declared().Mirrors = append(c.declared().Mirrors, &source)
	return Mirror[T]{&source}
}

// Of names the kind, where T does not.
func (m Mirror[T]) Of(resource kubeclient.Resource) Mirror[T] {
	m.source.Resource = resource
	return m
}

// InNamespace mirrors only these namespaces; * matches any text.
func (m Mirror[T]) InNamespace(namespaces ...string) Mirror[T] {
	m.source.Namespaces = append(m.source.Namespaces, namespaces...)
	return m
}

// Get finds one object. A miss is checked with the cluster, since the object
// may be very new; if it is not there either, IsNotFound is true of the error.
func (m Mirror[T]) Get(ctx context.Context, namespace, name string) (T, error) {
	reader, err := m.reader(ctx)
	if err != nil {
		return *new(T), err
	}
	object, err := reader.Get(ctx, namespace, name)
	if err != nil {
		return *new(T), err
	}
	return decode[T](object.Object)
}

// List gives the objects of a namespace, or of all for "", by namespace and name.
func (m Mirror[T]) List(ctx context.Context, namespace string) ([]T, error) {
	reader, err := m.reader(ctx)
	if err != nil {
		return nil, err
	}
	objects, err := reader.List(ctx, namespace)
	if err != nil {
		return nil, err
	}
	typed := make([]T, len(objects))
	for i, object := range objects {
		if typed[i], err = decode[T](object.Object); err != nil {
			return nil, fmt.Errorf("%s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	return typed, nil
}

func (m Mirror[T]) reader(ctx context.Context) (binding.Reader, error) {
	readers, _ := ctx.Value(binding.ReadersKey{}).(binding.Readers)
	reader, found := readers[m.source]
	if !found {
		return nil, fmt.Errorf("the mirror declared at %s needs the context of a callback", m.source.Position)
	}
	return reader, nil
}
