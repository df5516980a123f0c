package plan

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/kube/object"
)

// fields is a JSON object.
type fields = map[string]any

// An item is a copy of an object, on its way to being a declaration.
type item struct {
	Object
	// id is Kind/name, as in Declaration.
	id   string
	gvk  schema.GroupVersionKind
	name string
	// writtenFor is the namespace that the author gave.
	writtenFor string
	// trusted objects come from the options.
	trusted    bool
	namespaced bool
	defines    *definition
	singleton  *Singleton
	dependsOn  []*item
	follows    []*item
	timing     timing
	// replaced is true of a hook whose name a later item takes over.
	replaced bool
	report   *report
}

func (it *item) is(group string, kinds ...string) bool {
	return it.gvk.Group == group && slices.Contains(kinds, it.gvk.Kind)
}

func (it *item) metadata() fields { return object.Map(it.Content, "metadata") }

func (it *item) spec() fields { return object.Map(it.Content, "spec") }

func (it *item) annotation(key string) string {
	return object.String(it.metadata(), "annotations", key)
}

func find(items []*item, group, kind, name string) *item {
	for _, it := range items {
		if it.name == name && it.is(group, kind) {
			return it
		}
	}
	return nil
}

func declarations(items []*item) []Declaration {
	declared := make([]Declaration, len(items))
	for i, it := range items {
		declared[i] = Declaration{ID: it.id, DependsOn: []string{}, Props: it.Content, Singleton: it.singleton, Origin: it.Origin}
		if it.defines != nil {
			kind := it.defines.kind
			declared[i].Defines = &Kind{Group: kind.Group, Version: kind.Version, Kind: kind.Kind}
		}
		declared[i].DependsOn = append(declared[i].DependsOn, sortedIDs(it.dependsOn)...)
		declared[i].Follows, declared[i].Hook = sortedIDs(it.follows), it.declaredHook()
	}
	return declared
}

func sortedIDs(items []*item) (ids []string) {
	for _, it := range items {
		ids = append(ids, it.id)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// ensureMap returns the map under a key. Unlike [object.EnsureMap], it replaces a value of another type, so the result is never nil.
func ensureMap(parent fields, key string) fields {
	if object.Map(parent, key) == nil {
		parent[key] = fields{}
	}
	return object.Map(parent, key)
}

// hasEntry reports whether a list of maps has one in which key is value.
func hasEntry(parent fields, list, key, value string) bool {
	for _, entry := range object.Maps(parent, list) {
		if entry[key] == value {
			return true
		}
	}
	return false
}

// sortedKeys keeps a plan's changes and problems in the same order each time.
func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
