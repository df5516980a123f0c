package plan

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// fields is a JSON object.
type fields = map[string]any

// An item is a copy of an object, on its way to being a declaration.
type item struct {
	Object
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
}

func (it *item) is(group string, kinds ...string) bool {
	return it.gvk.Group == group && slices.Contains(kinds, it.gvk.Kind)
}

func (it *item) metadata() fields { return mapAt(it.Content, "metadata") }

func (it *item) spec() fields { return mapAt(it.Content, "spec") }

func (it *item) annotation(key string) string { return textAt(it.metadata(), "annotations", key) }

func (it *item) errorf(field, format string, args ...any) error {
	parts := []string{it.Origin.At(field).String(), it.id, field, fmt.Sprintf(format, args...)}
	return errors.New(strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": "))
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
			declared[i].Defines = &it.defines.Kind
		}
		for _, dependency := range it.dependsOn {
			declared[i].DependsOn = append(declared[i].DependsOn, dependency.id)
		}
		slices.Sort(declared[i].DependsOn)
		declared[i].DependsOn = slices.Compact(declared[i].DependsOn)
	}
	return declared
}

// The accessors below read a field of the wrong type as absent. The apiserver
// refuses such an object, and says why better than a plan could.

func valueAt(object fields, path ...string) any {
	var value any = object
	for _, key := range path {
		parent, _ := value.(fields)
		value = parent[key]
	}
	return value
}

func mapAt(object fields, path ...string) fields {
	value, _ := valueAt(object, path...).(fields)
	return value
}

func textAt(object fields, path ...string) string {
	value, _ := valueAt(object, path...).(string)
	return value
}

func listAt(object fields, path ...string) []any {
	value, _ := valueAt(object, path...).([]any)
	return value
}

// mapsAt yields the maps of a list, with their indexes.
func mapsAt(object fields, path ...string) iter.Seq2[int, fields] {
	return func(yield func(int, fields) bool) {
		for i, value := range listAt(object, path...) {
			if element, ok := value.(fields); ok && !yield(i, element) {
				return
			}
		}
	}
}

// ensureMap returns the map under a key, adding one if there is none.
func ensureMap(object fields, key string) fields {
	value := mapAt(object, key)
	if value == nil {
		value = fields{}
		object[key] = value
	}
	return value
}
