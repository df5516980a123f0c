package rego

import (
	"strconv"

	"github.com/open-policy-agent/opa/v1/ast"
)

func dataObject(data map[string]any) (ast.Object, error) {
	value, err := ast.InterfaceToValue(data)
	object, _ := value.(ast.Object)
	return object, err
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
