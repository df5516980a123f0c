package schema

import (
	"cmp"
	"iter"
	"reflect"
	"slices"
	"strings"
)

// A Field is a member of a struct's JSON form. Its Index leads through embedded structs.
type Field struct {
	reflect.StructField
	Key string
}

// Fields yields the JSON members of a struct type, in their order.
func Fields(structType reflect.Type) iter.Seq[Field] { return slices.Values(fields(structType, nil)) }

func fields(structType reflect.Type, index []int) (members []Field) {
	for field := range structType.Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		field.Index = slices.Concat(index, field.Index)
		switch {
		case key == "" && field.Anonymous && field.Type.Kind() == reflect.Struct:
			members = append(members, fields(field.Type, field.Index)...)
		case key != "-" && field.IsExported():
			members = append(members, Field{StructField: field, Key: cmp.Or(key, field.Name)})
		}
	}
	return members
}

// Description is the field's help tag, or else its doc tag.
func (f Field) Description() string { return cmp.Or(f.Tag.Get("help"), f.Tag.Get("doc")) }

// Enum is the values that the field's enum tag allows, or nil.
func (f Field) Enum() []string {
	if values := f.Tag.Get("enum"); values != "" {
		return strings.Split(values, ",")
	}
	return nil
}
