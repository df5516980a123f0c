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

// Readers holds a process's Reader for each declared mirror.
type Readers map[*Source]Reader

// ReadersKey is the context key of the [Readers]. They travel in a callback's context, so that a declaration never changes.
type ReadersKey struct{}
