package binding

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// EnvKey is the context key of a callback's capability.Env. That cannot be a
// parameter, because package capability imports this one.
type EnvKey struct{}

// A Reader serves one mirrored kind. Its objects are shared: decode, do not edit.
type Reader interface {
	Get(ctx context.Context, namespace, name string) (*unstructured.Unstructured, error)
	// List takes "" for every mirrored namespace.
	List(ctx context.Context, namespace string) ([]*unstructured.Unstructured, error)
}

// Readers holds a process's Reader for each declared mirror. It travels in a
// callback's context, so that a declaration itself never changes.
type Readers map[*Source]Reader

type readersKey struct{}

// Attach gives a context in which ReaderOf finds these readers.
func (r Readers) Attach(ctx context.Context) context.Context {
	return context.WithValue(ctx, readersKey{}, r)
}

// ReaderOf finds the reader of a declared mirror.
func ReaderOf(ctx context.Context, mirror *Source) (Reader, bool) {
	readers, _ := ctx.Value(readersKey{}).(Readers)
	reader, found := readers[mirror]
	return reader, found
}
