// Package schema derives JSON Schemas from Go types and their doc, help and
// enum tags, for the configuration and for /openapi.json.
package schema

import (
	"encoding"
	"encoding/json"
	"maps"
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// A Schema is the part of JSON Schema 2020-12 that Go types need.
type Schema struct {
	Dialect     string             `json:"$schema,omitempty"`
	Title       string             `json:"title,omitempty"`
	Description string             `json:"description,omitempty"`
	Type        Types              `json:"type,omitempty"`
	Format      string             `json:"format,omitempty"`
	Enum        []string           `json:"enum,omitempty"`
	Default     json.RawMessage    `json:"default,omitempty"`
	Items       *Schema            `json:"items,omitempty"`
	Properties  map[string]*Schema `json:"properties,omitempty"`
	// Values describes a map's values.
	Values *Schema `json:"additionalProperties,omitempty"`
	// Closed is false on a struct, which takes no other members, and otherwise nil.
	Closed *bool `json:"unevaluatedProperties,omitempty"`
}

// Types lists the JSON types that a value may have. Empty allows all.
type Types []string

// MarshalJSON writes a single type as a string, which more tools understand.
func (t Types) MarshalJSON() ([]byte, error) {
	if len(t) == 1 {
		return json.Marshal(t[0])
	}
	return json.Marshal([]string(t))
}

// For describes the JSON that a type is read from and written as.
func For(goType reflect.Type) *Schema {
	return describe(goType, map[reflect.Type]bool{})
}

func describe(goType reflect.Type, enclosing map[reflect.Type]bool) *Schema {
	if goType.Kind() == reflect.Pointer {
		return describe(goType.Elem(), enclosing).orNull()
	}
	if special := describeSpecial(goType); special != nil {
		return special
	}
	switch kind := goType.Kind(); {
	case kind == reflect.String:
		return &Schema{Type: Types{"string"}}
	case kind == reflect.Bool:
		return &Schema{Type: Types{"boolean"}}
	case kind >= reflect.Int && kind <= reflect.Uint64:
		return &Schema{Type: Types{"integer"}}
	case kind == reflect.Float32, kind == reflect.Float64:
		return &Schema{Type: Types{"number"}}
	case kind == reflect.Slice, kind == reflect.Array:
		return &Schema{Type: Types{"array", "null"}, Items: describe(goType.Elem(), enclosing)}
	case kind == reflect.Map:
		return &Schema{Type: Types{"object", "null"}, Values: describe(goType.Elem(), enclosing)}
	case kind == reflect.Struct && !enclosing[goType]:
		enclosing = maps.Clone(enclosing)
		enclosing[goType] = true
		return describeStruct(goType, enclosing)
	default:
		return &Schema{}
	}
}

// describeSpecial covers the types whose JSON is not what their Go shape suggests.
func describeSpecial(goType reflect.Type) *Schema {
	switch goType {
	case reflect.TypeFor[time.Time](), reflect.TypeFor[metav1.Time]():
		return &Schema{Type: Types{"string"}, Format: "date-time"}
	case reflect.TypeFor[metav1.Duration](), reflect.TypeFor[[]byte]():
		return &Schema{Type: Types{"string"}}
	case reflect.TypeFor[resource.Quantity](), reflect.TypeFor[intstr.IntOrString]():
		return &Schema{Type: Types{"string", "number"}}
	}
	switch pointer := reflect.PointerTo(goType); {
	case pointer.Implements(reflect.TypeFor[json.Marshaler]()):
		return &Schema{}
	case pointer.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return &Schema{Type: Types{"string"}}
	}
	return nil
}

func describeStruct(goType reflect.Type, enclosing map[reflect.Type]bool) *Schema {
	object := &Schema{Type: Types{"object"}, Properties: map[string]*Schema{}, Closed: new(false)}
	for field := range Fields(goType) {
		member := describe(field.Type, enclosing)
		member.Description = field.Description()
		if member.Items != nil {
			member.Items.Enum = field.Enum()
		} else {
			member.Enum = field.Enum()
		}
		object.Properties[field.Key] = member
	}
	return object
}

func (s *Schema) orNull() *Schema {
	if len(s.Type) > 0 && s.Type[len(s.Type)-1] != "null" {
		s.Type = append(s.Type, "null")
	}
	return s
}

// Open lets every struct in the schema take further members.
func (s *Schema) Open() *Schema {
	if s != nil {
		s.Closed = nil
		s.Items.Open()
		s.Values.Open()
		for _, member := range s.Properties {
			member.Open()
		}
	}
	return s
}
