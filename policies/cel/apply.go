package cel

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/cel-go/common/types/ref"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/structured-merge-diff/v6/schema"
	"sigs.k8s.io/structured-merge-diff/v6/typed"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"postern.dev/postern/internal/kube/kinds"
	kubeobject "postern.dev/postern/internal/kube/object"
)

// applyConfiguration merges as server-side apply does, with a schema that describes only the fields that the configuration sets.
func applyConfiguration(result ref.Val, object map[string]any) (map[string]any, error) {
	configuration, err := JSON(result)
	if err != nil {
		return nil, err
	}
	describer := describer{kubeobject.GroupVersionKind(object).GroupKind()}
	if atomic := describer.atomicFields("", "", configuration); len(atomic) > 0 {
		return nil, fmt.Errorf("error applying patch: invalid ApplyConfiguration: may not mutate atomic arrays, maps or structs: %s",
			strings.Join(atomic, ", "))
	}

	root := describer.typeOf("", []any{configuration})
	types := typed.DeducedParseableType.Schema
	patch, err := typed.AsTyped(value.NewValueInterface(configuration), types, root)
	if err != nil {
		return nil, fmt.Errorf("error applying patch: failed to convert patch object to typed object: %w", err)
	}
	//nolint:staticcheck // the object may have duplicate list keys, or fields that the table of merges does not describe
	merged, err := typed.AsTypedUnvalidated(value.NewValueInterface(Value(object)), types, root).Merge(patch)
	if err != nil {
		return nil, fmt.Errorf("error applying patch: failed to merge patch: %w", err)
	}
	applied, _ := merged.AsValue().Unstructured().(map[string]any)
	return applied, nil
}

// A describer knows how the fields of a kind are merged. Its paths are those of [kinds.MergeOf].
type describer struct{ kind runtimeschema.GroupKind }

// atomicFields lists what a configuration may not set, since merging would drop the rest of it. Shown is the path with its indexes.
func (d describer) atomicFields(path, shown string, configuration any) (atomic []string) {
	merge := kinds.MergeOf(d.kind, path)
	switch typed := configuration.(type) {
	case map[string]any:
		if merge.Atomic {
			atomic = append(atomic, shown)
		}
		for _, name := range slices.Sorted(maps.Keys(typed)) {
			atomic = append(atomic, d.atomicFields(path+"."+name, shown+"."+name, typed[name])...)
		}
	case []any:
		if !merge.Set && len(merge.Keys) == 0 {
			atomic = append(atomic, shown)
		}
		for i, item := range typed {
			atomic = append(atomic, d.atomicFields(path+"[]", fmt.Sprintf("%s[%d]", shown, i), item)...)
		}
	}
	return atomic
}

// untouched is the type of what a configuration does not reach into: it is kept, or replaced, whole.
var untouched = schema.TypeRef{NamedType: new("__untyped_atomic_")}

// typeOf describes the values at one path, of which there are several below a list.
func (d describer) typeOf(path string, values []any) schema.TypeRef {
	members, items, isMap, isList := gather(values)
	merge := kinds.MergeOf(d.kind, path)
	switch {
	case isMap:
		return schema.TypeRef{Inlined: schema.Atom{Map: d.mapOf(path, members)}}
	case isList:
		list := &schema.List{ElementType: d.typeOf(path+"[]", items), ElementRelationship: schema.Associative, Keys: merge.Keys}
		if element := list.ElementType.Inlined.Map; element != nil && slices.Contains(merge.Keys, "protocol") {
			element.Fields = append(element.Fields, schema.StructField{Name: "protocol", Type: untouched, Default: "TCP"})
		}
		return schema.TypeRef{Inlined: schema.Atom{List: list}}
	}
	return untouched
}

func (d describer) mapOf(path string, members map[string][]any) *schema.Map {
	described := &schema.Map{ElementType: untouched, ElementRelationship: schema.Separable}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		described.Fields = append(described.Fields, schema.StructField{Name: name, Type: d.typeOf(path+"."+name, members[name])})
	}
	return described
}

// gather collects the members of the values that are maps, and the items of those that are lists.
func gather(values []any) (members map[string][]any, items []any, isMap, isList bool) {
	members = map[string][]any{}
	for _, one := range values {
		switch typed := one.(type) {
		case map[string]any:
			isMap = true
			for name, member := range typed {
				members[name] = append(members[name], member)
			}
		case []any:
			isList = true
			items = append(items, typed...)
		}
	}
	return members, items, isMap, isList
}
