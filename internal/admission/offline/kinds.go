// Package offline makes an object look as the apiserver would show it to a webhook, without asking an apiserver.
// Start at [Kinds.AsCreated], which gives an object its namespace and the API's common defaults.
// [PodOf] makes the Pod that a workload's controller would create.
package offline

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/kube/kinds"
	"postern.dev/postern/internal/kube/object"
)

// Kinds holds the custom kinds that are known. The built-in ones always are.
type Kinds map[schema.GroupKind]kinds.Kind

// DefinedKinds reads the CustomResourceDefinitions among some objects.
func DefinedKinds(objects []map[string]any) Kinds {
	defined := Kinds{}
	for _, crd := range objects {
		if crd["kind"] == kinds.CRD.Kind {
			kind, _ := kinds.FromCRD(crd)
			defined[kind.GroupKind()] = kind
		}
	}
	return defined
}

// Find takes a kind that it does not know to be namespaced, as most are.
func (k Kinds) Find(name schema.GroupKind) kinds.Kind {
	if kind, ok := kinds.Find(name.Group, name.Kind); ok {
		return kind
	}
	if kind, ok := k[name]; ok {
		return kind
	}
	return kinds.Kind{Group: name.Group, Kind: name.Kind, Plural: kinds.Plural(name.Kind), Namespaced: true}
}

// AsCreated copies an object into the form in which the apiserver would show it to a webhook.
func (k Kinds) AsCreated(given map[string]any, namespace string) map[string]any {
	name := object.GroupVersionKind(given).GroupKind()
	deepCopy := object.Copy
	if _, builtin := kinds.Find(name.Group, name.Kind); builtin {
		deepCopy = object.CopyWithoutNulls
	}

	created := deepCopy(given)
	metadata := object.EnsureMap(created, "metadata")
	if k.Find(name).Namespaced {
		setDefaults(metadata, fields{"namespace": namespace})
	} else {
		delete(metadata, "namespace")
	}
	ApplyDefaults(created)
	return created
}
