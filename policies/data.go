package policies

import (
	"strconv"

	"github.com/open-policy-agent/opa/v1/ast"

	"postern.dev/postern/internal/fault"
)

// mergeData joins the bundles' data files, and refuses two values for one path.
func mergeData(bundles []*Bundle) (ast.Object, error) {
	merged := ast.NewObject()
	for _, bundle := range bundles {
		var clash string
		if merged, clash = mergeObjects(merged, bundle.data); clash != "" {
			return nil, fault.Invalid.Errorf("%s: data%s is already set by another source", bundle.Source, clash)
		}
	}
	return merged, nil
}

func mergeObjects(a, b ast.Object) (merged ast.Object, clash string) {
	merged = ast.NewObject()
	a.Foreach(merged.Insert)
	for _, key := range b.Keys() {
		value := b.Get(key)
		if existing := merged.Get(key); existing != nil && !existing.Equal(value) {
			left, leftOK := existing.Value.(ast.Object)
			right, rightOK := value.Value.(ast.Object)
			name, _ := key.Value.(ast.String)
			if !leftOK || !rightOK {
				return nil, "." + string(name)
			}
			both, clash := mergeObjects(left, right)
			if clash != "" {
				return nil, "." + string(name) + clash
			}
			value = ast.NewTerm(both)
		}
		merged.Insert(key, value)
	}
	return merged, ""
}

// find returns nil if there is nothing at the path.
func find(value ast.Value, path []string) ast.Value {
	for _, key := range path {
		switch parent := value.(type) {
		case ast.Object:
			value = member(parent, key)
		case *ast.Array:
			i, err := strconv.Atoi(key)
			if err != nil || i < 0 || i >= parent.Len() {
				return nil
			}
			value = parent.Elem(i).Value
		default:
			return nil
		}
	}
	return value
}

// occupies reports whether data holds the path, or a value in its way, so that a rule cannot live there.
func occupies(data ast.Value, path []string) bool {
	for _, key := range path {
		object, ok := data.(ast.Object)
		if !ok {
			break
		}
		data = member(object, key)
	}
	return data != nil
}
