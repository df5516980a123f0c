// Package object reads and edits Kubernetes objects that are held as decoded JSON.
//
// Start with the accessors in this file. Unlike those of apimachinery's unstructured package, they copy nothing, and they read
// a field of the wrong type as absent: the apiserver refuses such an object, and says why better than we could.
package object

import (
	"iter"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Value is the value at a path, or nil.
func Value(fields map[string]any, path ...string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(fields, path...)
	return value
}

// Map is the map at a path, or nil.
func Map(fields map[string]any, path ...string) map[string]any {
	value, _ := Value(fields, path...).(map[string]any)
	return value
}

// String is the string at a path, or "".
func String(fields map[string]any, path ...string) string {
	value, _ := Value(fields, path...).(string)
	return value
}

// List is the list at a path, or nil.
func List(fields map[string]any, path ...string) []any {
	value, _ := Value(fields, path...).([]any)
	return value
}

// Maps yields the maps in the list at a path, each with its index in that list.
func Maps(fields map[string]any, path ...string) iter.Seq2[int, map[string]any] {
	return func(yield func(int, map[string]any) bool) {
		for i, value := range List(fields, path...) {
			if element, ok := value.(map[string]any); ok && !yield(i, element) {
				return
			}
		}
	}
}

// EnsureMap is the map under a key, which is added if the key is unset, null or "".
// It is nil if fields is nil or the key holds something else, which is left alone.
func EnsureMap(fields map[string]any, key string) map[string]any {
	if fields != nil && (fields[key] == nil || fields[key] == "") {
		fields[key] = map[string]any{}
	}
	return Map(fields, key)
}

// GroupVersionKind reads an object's apiVersion and kind.
func GroupVersionKind(fields map[string]any) schema.GroupVersionKind {
	return (&unstructured.Unstructured{Object: fields}).GroupVersionKind()
}

// ServerSetMetadata names the fields of metadata that a manifest carries along when it is exported from a cluster.
func ServerSetMetadata() []string {
	return []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"}
}

// Copy makes a deep copy. Unlike runtime.DeepCopyJSON, it does not panic on a value such as an int.
func Copy(fields map[string]any) map[string]any { return copyMap(fields, false) }

// CopyWithoutNulls is Copy, but leaves out null members, as the apiserver does when it decodes a built-in kind.
func CopyWithoutNulls(fields map[string]any) map[string]any { return copyMap(fields, true) }

func copyMap(fields map[string]any, dropNulls bool) map[string]any {
	copied := make(map[string]any, len(fields))
	for key, value := range fields {
		if value != nil || !dropNulls {
			copied[key] = copyValue(value, dropNulls)
		}
	}
	return copied
}

func copyValue(value any, dropNulls bool) any {
	switch value := value.(type) {
	case map[string]any:
		return copyMap(value, dropNulls)
	case []any:
		copied := make([]any, len(value))
		for i, element := range value {
			copied[i] = copyValue(element, dropNulls)
		}
		return copied
	}
	return value
}
