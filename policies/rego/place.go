package rego

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/policies"
)

// A level says what the keys at a place are.
type level int

// data.inventory has these, from the top. Under "cluster" there are no namespaces.
// data.kubernetes has plurals. Each is a collection, which has namespaces or names, and under each namespace names.
const (
	scopes level = iota
	namespaces
	apiVersions
	kindNames
	plurals
	collection
	names
	fields
)

const (
	clusterScope   = "cluster"
	namespaceScope = "namespace"
)

// A place is a path into a snapshot, in the way that Gatekeeper and OPA's Kubernetes guide arrange the objects.
// Going down a key builds nothing. Below the top and the collections, a place exists only if there is an object under it.
type place struct {
	level     level
	inventory *policies.Inventory
	kinds     []storedKind // those that are under this place
	namespace string
	group     *policies.ItemGroup
	item      *policies.Item
	// collections are those of data.kubernetes, by plural.
	collections map[string]policies.Need
}

type storedKind struct {
	schema.GroupVersionKind
	apiVersion string
}

type (
	topKey        struct{}
	collectionKey string
)

// inventoryPlace is data.inventory.
func inventoryPlace(inventory *policies.Inventory) place {
	top, _ := policies.Convert(&inventory.Conversions, topKey{}, func() (place, error) {
		top := place{level: scopes, inventory: inventory}
		for _, kind := range inventory.Kinds() {
			top.kinds = append(top.kinds, storedKind{kind, kind.GroupVersion().String()})
		}
		return top, nil
	})
	return top
}

// kubernetesPlace is data.kubernetes.
func kubernetesPlace(inventory *policies.Inventory, collections map[string]policies.Need) place {
	return place{level: plurals, inventory: inventory, collections: collections}
}

// collectionPlace is data.kubernetes.<plural>, which holds the objects of all of a need's alternatives.
func collectionPlace(inventory *policies.Inventory, need policies.Need) place {
	top := inventoryPlace(inventory).where(func(kind storedKind) bool { return slices.Contains(need, kind.GroupVersionKind) })
	top.level = collection
	if len(top.kinds) < 2 {
		return top
	}

	top.inventory, _ = policies.Convert(&inventory.Conversions, collectionKey(need.String()), func() (*policies.Inventory, error) {
		var items []*policies.Item
		for _, kind := range need {
			for _, group := range inventory.Groups(kind) {
				for item := range group.Items() {
					items = append(items, &policies.Item{Kind: need[0], Namespace: item.Namespace, Name: item.Name, JSON: item.JSON})
				}
			}
		}
		return new(policies.Inventory).With(items...), nil
	})
	top.kinds = []storedKind{{GroupVersionKind: need[0]}}
	return top
}

// where narrows the kinds.
func (p place) where(fits func(storedKind) bool) place {
	misfits := func(kind storedKind) bool { return !fits(kind) }
	if slices.ContainsFunc(p.kinds, misfits) {
		p.kinds = slices.DeleteFunc(slices.Clone(p.kinds), misfits)
	}
	return p
}

// in narrows the place to a namespace, or for "" to the cluster's own objects.
func (p place) in(namespace string) place {
	p.namespace = namespace
	return p.where(func(kind storedKind) bool { return p.inventory.Group(kind.GroupVersionKind, namespace) != nil })
}

// child goes down one key, from any level but that of an object's fields.
func (p place) child(key string) (_ place, exists bool) {
	if key == "" && p.level == namespaces {
		return p, false
	}
	switch {
	case p.level == scopes && key == clusterScope:
		p = p.in("")
		p.level = apiVersions
	case p.level == scopes && key == namespaceScope:
		p = p.where(func(kind storedKind) bool { return p.inventory.IsNamespaced(kind.GroupVersionKind) })
		p.level = namespaces
	case p.level == namespaces:
		p = p.in(key)
		p.level = apiVersions
	case p.level == apiVersions:
		p = p.where(func(kind storedKind) bool { return kind.apiVersion == key })
		p.level = kindNames
	case p.level == kindNames:
		return p.where(func(kind storedKind) bool { return kind.Kind == key }).objects()
	case p.level == plurals && p.collections[key] != nil:
		return collectionPlace(p.inventory, p.collections[key]), true
	case p.level == collection:
		if inNamespace, exists := p.in(key).objects(); exists && key != "" {
			return inNamespace, true
		}
		unscoped, _ := p.in("").objects()
		return unscoped.child(key)
	case p.level == names:
		p.level, p.item = fields, p.group.Item(key)
		return p, p.item != nil
	default:
		return p, false
	}
	return p, len(p.kinds) > 0
}

// objects goes to the group of the one kind that is left, if one is.
func (p place) objects() (_ place, exists bool) {
	p.level = names
	if len(p.kinds) > 0 {
		p.group = p.inventory.Group(p.kinds[0].GroupVersionKind, p.namespace)
	}
	return p, p.group != nil
}

// keys lists the children in order, as OPA goes through an object.
func (p place) keys() []string {
	if p.level == plurals {
		return slices.Sorted(maps.Keys(p.collections))
	}
	var keys []string
	if p.level == names {
		for item := range p.group.Items() {
			keys = append(keys, item.Name)
		}
		return keys
	}
	for _, kind := range p.kinds {
		keys = append(keys, p.keysOf(kind)...)
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// keysOf lists the children under which a kind has objects.
func (p place) keysOf(kind storedKind) (keys []string) {
	switch p.level {
	case apiVersions:
		return []string{kind.apiVersion}
	case kindNames:
		return []string{kind.Kind}
	}
	for _, group := range p.inventory.Groups(kind.GroupVersionKind) {
		switch {
		case p.level == scopes && group.Namespace == "":
			keys = append(keys, clusterScope)
		case p.level == scopes:
			return append(keys, namespaceScope)
		case group.Namespace != "":
			keys = append(keys, group.Namespace)
		case p.level == collection:
			keys = append(keys, place{level: names, group: group}.keys()...)
		}
	}
	return keys
}
