package match

import (
	"errors"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Attributes are what rules are tested against: an admission request, or a watch event described as one.
type Attributes struct {
	// Operation is empty for an object that is judged outside any request; it then passes every rule's Operations.
	Operation   string
	Kind        schema.GroupVersionKind
	Resource    schema.GroupVersionResource
	Subresource string
	Namespace   string
	Name        string
	Username    string
	UserGroups  []string
	// Object and OldObject may each be nil. A rule covers the request if either passes.
	Object, OldObject *Object
	// NamespaceLabels is called only when a namespace selector is all that is left to test.
	NamespaceLabels func() (map[string]string, error)
	// Parent reads the object that a subresource belongs to. It is called only for a selector on such a request.
	Parent func() (*Object, error)
}

// An Object holds the parts of an object's metadata that rules read.
type Object struct {
	Kind         schema.GroupVersionKind
	Name         string
	GenerateName string
	Labels       map[string]string
	Annotations  map[string]string
	Deleting     bool
}

// Latest drops the old object when there is a new one. An exception is tested this way, since
// it must not outlive the label that earned it.
func (r Attributes) Latest() *Attributes {
	if r.Object != nil {
		r.OldObject = nil
	}
	return &r
}

// IsNamespace reports whether the request is about a Namespace object.
func (r *Attributes) IsNamespace() bool {
	return r.Kind.Kind == "Namespace" && r.Kind.Group == ""
}

// EffectiveNamespace is the request's namespace, or a Namespace's own name.
func (r *Attributes) EffectiveNamespace() string {
	switch {
	case !r.IsNamespace():
		return r.Namespace
	case r.Object != nil && r.Object.Name != "":
		return r.Object.Name
	case r.OldObject != nil && r.OldObject.Name != "":
		return r.OldObject.Name
	}
	return r.Name
}

func (r *Attributes) namespaceLabels(object *Object) (map[string]string, error) {
	switch {
	case r.IsNamespace():
		return object.Labels, nil
	case r.NamespaceLabels == nil:
		return nil, errors.New("namespaceSelector needs a cluster to read the namespace from")
	}
	return r.NamespaceLabels()
}
