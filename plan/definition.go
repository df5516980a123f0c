package plan

import (
	"cmp"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/kube/kinds"
	"postern.dev/postern/internal/kube/object"
)

// A definition is what a CRD or a kro definition adds to the cluster.
type definition struct {
	// kind is in the first of the served versions.
	kind     kinds.Kind
	versions []string
	// uses lists the kinds that a kro definition's instances are made of.
	uses []schema.GroupKind
}

func definitionOf(it *item) *definition {
	switch it.gvk.GroupKind() {
	case kinds.CRD:
		kind, versions := kinds.FromCRD(it.Content)
		return &definition{kind: kind, versions: versions}
	case kinds.KroDefinition:
		declared := object.Map(it.spec(), "schema")
		kind := kinds.Kind{
			Group:      cmp.Or(object.String(declared, "group"), kinds.KroDefinition.Group),
			Version:    object.String(declared, "apiVersion"),
			Kind:       object.String(declared, "kind"),
			Namespaced: declared["scope"] != "Cluster",
		}
		return &definition{kind: kind, versions: []string{kind.Version}, uses: kinds.UsedByKro(it.Content)}
	}
	return nil
}

// addDefinitions records the kinds that items define, and makes a kro definition wait for those of the kinds that it uses.
func (c *catalog) addDefinitions(items []*item) {
	var definers []*item
	for _, it := range items {
		it.defines = definitionOf(it)
		if it.defines != nil {
			c.define(it)
			definers = append(definers, it)
		}
	}

	for _, it := range definers {
		for _, kind := range it.defines.uses {
			if definer := c.defined[kind]; definer != nil {
				it.dependsOn = append(it.dependsOn, definer)
			}
		}
	}
}

func (c *catalog) define(it *item) {
	kind := it.defines.kind
	other := c.defined[kind.GroupKind()]
	switch {
	case kind.Group == "" || kind.Kind == "" || kind.Version == "":
		it.invalid("spec", "must give a group, a kind and a served version")
	case kinds.IsBuiltinVersion(schema.GroupVersion{Group: kind.Group, Version: kind.Version}):
		it.invalid("spec", "the group %s is Kubernetes' own", kind.Group)
	case other != nil:
		it.invalid("", "the kind %s is also defined at %s", kind.GroupKind(), other.Origin)
	default:
		c.defined[kind.GroupKind()] = it
	}
}
