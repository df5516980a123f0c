package kinds

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/kube/object"
)

// The kinds whose objects add a kind to a cluster.
var (
	CRD           = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
	KroDefinition = schema.GroupKind{Group: "kro.run", Kind: "ResourceGraphDefinition"}
)

// FromCRD reads the kind that a CustomResourceDefinition adds, in its first served version, and lists every served version.
// What the CRD leaves out is left empty.
func FromCRD(crd map[string]any) (kind Kind, served []string) {
	spec := object.Map(crd, "spec")
	kind = Kind{
		Group:      object.String(spec, "group"),
		Kind:       object.String(spec, "names", "kind"),
		Plural:     object.String(spec, "names", "plural"),
		Namespaced: spec["scope"] != "Cluster",
	}

	for _, version := range object.Maps(spec, "versions") {
		if version["served"] == true {
			served = append(served, object.String(version, "name"))
		}
	}
	if len(served) > 0 {
		kind.Version = served[0]
	}
	return kind, served
}

// UsedByKro lists the kinds that a kro definition's instances make or refer to.
func UsedByKro(definition map[string]any) []schema.GroupKind {
	var used []schema.GroupKind
	for _, resource := range object.Maps(definition, "spec", "resources") {
		for _, key := range []string{"template", "externalRef"} {
			if target := object.Map(resource, key); target != nil {
				used = append(used, object.GroupVersionKind(target).GroupKind())
			}
		}
	}
	return used
}
