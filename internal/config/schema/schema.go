// Package schema describes Go types by their json, doc, help and enum tags. Start at [For], which gives the JSON Schemas of the
// configuration, the chart's values and /openapi.json, or at [Fields], which lists a struct's JSON members.
package schema

import (
	"encoding/json"
	"reflect"
	"time"

	"github.com/swaggest/jsonschema-go"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// A Schema is a JSON Schema that reads the same in draft 7 and in 2020-12.
type Schema = jsonschema.Schema

// For describes the JSON that a type is read from and written as. A struct takes no members but its own.
func For(goType reflect.Type) *Schema {
	return describe(goType, func(p jsonschema.InterceptPropParams) error {
		p.ParentSchema.AdditionalProperties = &jsonschema.SchemaOrBool{TypeBoolean: new(false)}
		return describeField(p)
	})
}

// Open is For, but every struct takes further members.
func Open(goType reflect.Type) *Schema { return describe(goType, describeField) }

func describe(goType reflect.Type, field jsonschema.InterceptPropFunc) *Schema {
	schema, err := new(jsonschema.Reflector).Reflect(reflect.Zero(goType).Interface(),
		jsonschema.InlineRefs, jsonschema.ProcessWithoutTags, jsonschema.InterceptSchema(describeType), jsonschema.InterceptProp(field),
		func(c *jsonschema.ReflectContext) { c.SkipNonConstraints = true }) // A default tag holds a flag's text, not JSON.
	if err != nil {
		panic(err) // The type has no JSON form, whatever the input.
	}
	return &schema
}

// describeType allows null wherever Go has nil, and covers the types whose JSON is not what their Go shape suggests.
func describeType(p jsonschema.InterceptSchemaParams) (done bool, err error) {
	goType := p.Value.Type()
	if p.Processed {
		kind := goType.Kind()
		if p.Schema.Type != nil && (kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map) {
			p.Schema.AddType(jsonschema.Null)
		}
		return false, nil
	}

	if goType.Kind() == reflect.Pointer {
		goType = goType.Elem()
	}
	switch goType {
	case reflect.TypeFor[time.Time](), reflect.TypeFor[metav1.Time]():
		p.Schema.WithFormat("date-time").AddType(jsonschema.String)
	case reflect.TypeFor[metav1.Duration]():
		p.Schema.AddType(jsonschema.String)
	case reflect.TypeFor[resource.Quantity](), reflect.TypeFor[intstr.IntOrString]():
		p.Schema.AddType(jsonschema.String)
		p.Schema.AddType(jsonschema.Number)
	default:
		if !reflect.PointerTo(goType).Implements(reflect.TypeFor[json.Marshaler]()) && !isRecursive(p.Schema) {
			return false, nil
		}
		p.Schema.Type = nil // It may be anything.
	}
	return true, nil
}

// isRecursive reports whether a type lies within itself, where the library would inline it without end.
func isRecursive(schema *Schema) bool {
	for outer := schema.Parent; outer != nil; outer = outer.Parent {
		if outer.ReflectType == schema.ReflectType && outer.HasType(jsonschema.Object) {
			return true
		}
	}
	return false
}

func describeField(p jsonschema.InterceptPropParams) error {
	if !p.Processed {
		return nil
	}
	member := p.PropertySchema
	if description := (Field{StructField: p.Field}).Description(); description != "" {
		member.Description = &description
	}
	if member.Items != nil { // The enum tag of a list is about its items.
		member.Items.SchemaOrBool.TypeObject.Enum, member.Enum = member.Enum, nil
	}
	return nil
}
