package apply

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// A Type is a kind in one version.
type Type struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
}

// GroupVersionKind is the type in apimachinery's terms.
func (t Type) GroupVersionKind() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(t.APIVersion, t.Kind)
}

// GroupKind is what stays the same when a manifest moves to another version.
func (t Type) GroupKind() schema.GroupKind { return t.GroupVersionKind().GroupKind() }

// A Ref names an object. A cluster-scoped one has no namespace.
type Ref struct {
	Type
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// RefOf names an object.
func RefOf(object *unstructured.Unstructured) Ref {
	return Ref{Type{object.GetAPIVersion(), object.GetKind()}, object.GetNamespace(), object.GetName()}
}

func (r Ref) String() string { return r.Kind + "/" + r.Name }

// A Key is the same for every version of one object.
type Key struct {
	schema.GroupKind
	Namespace, Name string
}

// Key identifies the object in a map.
func (r Ref) Key() Key { return Key{r.GroupKind(), r.Namespace, r.Name} }
