package policies

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
	"k8s.io/apimachinery/pkg/runtime"
)

// A parameterSchema is what a template asks of its constraints' parameters.
type parameterSchema struct {
	openAPI map[string]any
	// legacy lets through parameters that the schema does not list, as templates older than v1 do.
	legacy bool
}

// check defaults and validates a constraint's parameters, as the apiserver would. Defaults reach only into objects that exist.
func (s parameterSchema) check(parameters any) (ast.Value, error) {
	if parameters == nil {
		return ast.NewObject(), nil
	}
	parameters = runtime.DeepCopyJSONValue(parameters)
	applyDefaults(parameters, s.openAPI)
	value, err := ast.InterfaceToValue(parameters)
	if err != nil || len(s.openAPI) == 0 {
		return value, err
	}
	return value, matchSchema(value, s.asJSONSchema(s.openAPI))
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

// matchSchema borrows the validator behind Rego's json.match_schema.
func matchSchema(parameters ast.Value, jsonSchema map[string]any) error {
	schema, err := ast.InterfaceToValue(map[string]any{"properties": map[string]any{"parameters": jsonSchema}})
	if err != nil {
		return err
	}
	var problems []string
	operands := []*ast.Term{ast.ObjectTerm(ast.Item(ast.StringTerm("parameters"), ast.NewTerm(parameters))), ast.NewTerm(schema)}
	err = topdown.GetBuiltin(ast.JSONMatchSchema.Name)(topdown.BuiltinContext{Capabilities: capabilities()}, operands, func(outcome *ast.Term) error {
		failures, _ := members(find(outcome.Value, []string{"1"}))
		for _, failure := range failures {
			text, _ := find(failure.Value, []string{"error"}).(ast.String)
			problems = append(problems, string(text))
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("the template's schema: %w", evaluationError(err))
	}
	if slices.Sort(problems); len(problems) > 0 {
		return errors.New(strings.Join(problems, "; "))
	}
	return nil
}
