package schema

import (
	"iter"
	"reflect"
	"slices"
	"strings"
)

// A Field is a member of a struct's JSON form. Its Index leads through embedded structs.
type Field struct {
	reflect.StructField
	Key string
	// Optional is true when the JSON may leave the member out.
	Optional bool
}

// Fields yields the JSON members of a struct type, in their order.
func Fields(structType reflect.Type) iter.Seq[Field] {
	return func(yield func(Field) bool) { walkFields(structType, nil, yield) }
}

func walkFields(structType reflect.Type, index []int, yield func(Field) bool) bool {
	for field := range structType.Fields() {
		key, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		field.Index = slices.Concat(index, field.Index)
		switch {
		case key == "" && field.Anonymous && field.Type.Kind() == reflect.Struct:
			if !walkFields(field.Type, field.Index, yield) {
				return false
			}
		case key != "-" && field.IsExported():
			if key == "" {
				key = field.Name
			}
			if !yield(Field{StructField: field, Key: key, Optional: strings.Contains(options, "omit")}) {
				return false
			}
		}
	}
	return true
}

// Description is the field's help tag, or else its doc tag.
func (f Field) Description() string {
	if help := f.Tag.Get("help"); help != "" {
		return help
	}
	return f.Tag.Get("doc")
}

// Enum is the values that the field's enum tag allows, or nil.
func (f Field) Enum() []string {
	if values := f.Tag.Get("enum"); values != "" {
		return strings.Split(values, ",")
	}
	return nil
}
