package plan

import (
	"cmp"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

var (
	crdDefinition = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
	kroDefinition = schema.GroupKind{Group: "kro.run", Kind: "ResourceGraphDefinition"}
)

// A definition is what a CRD or a kro definition adds to the cluster.
type definition struct {
	Kind
	versions   []string
	namespaced bool
	// uses lists the kinds that a kro definition's instances are made of.
	uses []schema.GroupKind
}

func definitionOf(it *item) *definition {
	spec := it.spec()
	var d definition
	switch it.gvk.GroupKind() {
	case crdDefinition:
		d.Group, d.Kind.Kind, d.namespaced = textAt(spec, "group"), textAt(spec, "names", "kind"), spec["scope"] != "Cluster"
		for _, version := range mapsAt(spec, "versions") {
			if version["served"] == true {
				d.versions = append(d.versions, textAt(version, "name"))
			}
		}
	case kroDefinition:
		declared := mapAt(spec, "schema")
		d.Group, d.Kind.Kind = cmp.Or(textAt(declared, "group"), kroDefinition.Group), textAt(declared, "kind")
		d.versions, d.namespaced = []string{textAt(declared, "apiVersion")}, declared["scope"] != "Cluster"
		for _, resource := range mapsAt(spec, "resources") {
			for _, key := range []string{"template", "externalRef"} {
				if used := mapAt(resource, key); used != nil {
					d.uses = append(d.uses, schema.FromAPIVersionAndKind(textAt(used, "apiVersion"), textAt(used, "kind")).GroupKind())
				}
			}
		}
	default:
		return nil
	}
	if len(d.versions) > 0 {
		d.Version = d.versions[0]
	}
	return &d
}

// noteDefinitions records the kinds that items define, and makes a nested
// definition wait for those that it is made of.
func (p *planner) noteDefinitions(items []*item) {
	for _, it := range items {
		if it.defines = definitionOf(it); it.defines == nil {
			continue
		}
		kind := it.defines.GroupVersionKind().GroupKind()
		_, builtin := builtinKinds[it.defines.GroupVersionKind().GroupVersion().String()]
		switch other := p.defined[kind]; {
		case kind.Group == "" || kind.Kind == "" || it.defines.Version == "":
			p.invalid(it, "spec", "must give a group, a kind and a served version")
		case builtin:
			p.invalid(it, "spec", "the group %s is Kubernetes' own", kind.Group)
		case other != nil:
			p.invalid(it, "", "the kind %s is also defined at %s", kind, other.Origin)
		default:
			p.defined[kind] = it
		}
	}
	for _, it := range items {
		if it.defines == nil {
			continue
		}
		for _, kind := range it.defines.uses {
			if definer := p.defined[kind]; definer != nil {
				it.dependsOn = append(it.dependsOn, definer)
			}
		}
	}
}
