// Package offline makes an object look as the apiserver would show it to a webhook, without asking an apiserver.
// Start at [Kinds.AsCreated], which gives an object its namespace and the API's common defaults.
// [PodOf] makes the Pod that a workload's controller would create.
package offline

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/admission/match"
)

// Kinds holds the custom kinds that are known. The built-in ones always are.
type Kinds map[schema.GroupKind]match.Kind

// DefinedKinds reads the CustomResourceDefinitions among some objects.
func DefinedKinds(objects []map[string]any) Kinds {
	defined := Kinds{}
	for _, object := range objects {
		if object["kind"] != "CustomResourceDefinition" {
			continue
		}
		spec := child(object, "spec")
		kind := match.Kind{Namespaced: spec["scope"] != match.Cluster}
		kind.Group, _ = spec["group"].(string)
		kind.Kind, _ = child(spec, "names")["kind"].(string)
		kind.Plural, _ = child(spec, "names")["plural"].(string)
		defined[schema.GroupKind{Group: kind.Group, Kind: kind.Kind}] = kind
	}
	return defined
}

// Find takes a kind that it does not know to be namespaced, as most are.
func (k Kinds) Find(name schema.GroupKind) match.Kind {
	if kind, ok := match.BuiltinKind(name.Group, name.Kind); ok {
		return kind
	}
	if kind, ok := k[name]; ok {
		return kind
	}
	return match.Kind{Group: name.Group, Kind: name.Kind, Plural: match.Plural(name.Kind), Namespaced: true}
}

// AsCreated copies an object into the form in which the apiserver would show it to a webhook.
func (k Kinds) AsCreated(object map[string]any, namespace string) map[string]any {
	name := (&unstructured.Unstructured{Object: object}).GroupVersionKind().GroupKind()
	_, builtin := match.BuiltinKind(name.Group, name.Kind)
	copied, _ := clone(object, builtin).(map[string]any)
	metadata := ensure(copied, "metadata")
	if k.Find(name).Namespaced {
		fill(metadata, fields{"namespace": namespace})
	} else {
		delete(metadata, "namespace")
	}
	ApplyDefaults(copied)
	return copied
}

// clone copies JSON. A built-in kind loses its nulls, as it does when the apiserver decodes it.
func clone(value any, dropNulls bool) any {
	switch value := value.(type) {
	case map[string]any:
		copied := make(map[string]any, len(value))
		for key, member := range value {
			if member != nil || !dropNulls {
				copied[key] = clone(member, dropNulls)
			}
		}
		return copied
	case []any:
		copied := make([]any, len(value))
		for i, item := range value {
			copied[i] = clone(item, dropNulls)
		}
		return copied
	}
	return value
}
