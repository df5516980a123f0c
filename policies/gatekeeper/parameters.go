package gatekeeper

import (
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	"postern.dev/postern/policies/rego"
)

// A parameterSchema is what a template asks of its constraints' parameters.
type parameterSchema struct {
	openAPI map[string]any
	// legacy lets through parameters that the schema does not list, as templates older than v1 do.
	legacy bool
}

// check defaults and validates a constraint's parameters, as the apiserver would. Defaults reach only into objects that exist.
func (s parameterSchema) check(parameters any) (any, error) {
	if parameters == nil {
		return map[string]any{}, nil
	}
	parameters = runtime.DeepCopyJSONValue(parameters)
	applyDefaults(parameters, s.openAPI)
	if len(s.openAPI) == 0 {
		return parameters, nil
	}

	// Both are wrapped so that each problem's path starts with "parameters".
	schema := map[string]any{"properties": map[string]any{"parameters": s.asJSONSchema(s.openAPI)}}
	problems, err := rego.MatchSchema(map[string]any{"parameters": parameters}, schema)
	switch {
	case err != nil:
		return nil, fmt.Errorf("the template's schema: %w", err)
	case len(problems) > 0:
		return nil, errors.New(strings.Join(problems, "; "))
	}
	return parameters, nil
}

func applyDefaults(value any, schema map[string]any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			applyDefaults(item, subschema(schema, "items"))
		}
	case map[string]any:
		properties := subschema(schema, "properties")
		for name := range properties {
			property := subschema(properties, name)
			if member, present := value[name]; present && member == nil && property["nullable"] != true {
				delete(value, name)
			}
			if _, present := value[name]; !present && property["default"] != nil {
				value[name] = runtime.DeepCopyJSONValue(property["default"])
			}
		}
		for name, member := range value {
			if property := subschema(properties, name); property != nil {
				applyDefaults(member, property)
			} else {
				applyDefaults(member, subschema(schema, "additionalProperties"))
			}
		}
	}
}

func subschema(schema map[string]any, key string) map[string]any {
	sub, _ := schema[key].(map[string]any)
	return sub
}

// asJSONSchema rewrites what OpenAPI says differently, and drops the shorthand `items: string` of old templates.
func (s parameterSchema) asJSONSchema(openAPI map[string]any) map[string]any {
	schema := make(map[string]any, len(openAPI))
	keepsUnknown := s.legacy || openAPI["x-kubernetes-preserve-unknown-fields"] == true || openAPI["x-kubernetes-embedded-resource"] == true
	if !keepsUnknown && len(subschema(openAPI, "properties")) > 0 {
		schema["additionalProperties"] = false // a misspelt parameter would leave its constraint enforcing nothing
	}
	for key, value := range openAPI {
		sub, isMap := value.(map[string]any)
		switch {
		case key == "properties":
			properties := make(map[string]any, len(sub))
			for name := range sub {
				properties[name] = s.asJSONSchema(subschema(sub, name))
			}
			schema[key] = properties
		case key == "items", key == "additionalProperties" && isMap:
			schema[key] = s.asJSONSchema(sub)
		case key == "type" && openAPI["nullable"] == true:
			schema[key] = []any{value, "null"}
		default:
			schema[key] = value
		}
	}
	return schema
}
