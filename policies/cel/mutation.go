package cel

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/valyala/fastjson"
	"google.golang.org/protobuf/types/known/structpb"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apiserver/pkg/cel/mutation"
	"k8s.io/apiserver/pkg/cel/mutation/dynamic"

	"postern.dev/postern/policies"
)

// A Mutation is an expression that gives a JSON patch or an apply configuration.
type Mutation struct {
	expression *Expression
	apply      func(value ref.Val, object map[string]any) (map[string]any, error)
}

// Mutations compiles mutations.
func (c *Compiler) Mutations(field string, list []admissionv1.Mutation) []Mutation {
	environment := c.environment.Extend(PatchTypes)
	mutations := make([]Mutation, len(list))
	for i, spec := range list {
		switch {
		case spec.PatchType == admissionv1.PatchTypeJSONPatch && spec.JSONPatch != nil:
			result := celgo.ListType(types.NewObjectType(mutation.JSONPatchTypeName))
			expression := c.compile(environment, member(field, i, "jsonPatch.expression"), spec.JSONPatch.Expression, result)
			mutations[i] = Mutation{expression.as(asMutation), applyJSONPatch}
		case spec.PatchType == admissionv1.PatchTypeApplyConfiguration && spec.ApplyConfiguration != nil:
			result := types.NewObjectType(mutation.ObjectTypeName)
			expression := c.compile(environment, member(field, i, "applyConfiguration.expression"), spec.ApplyConfiguration.Expression, result)
			mutations[i] = Mutation{expression.as(asMutation), applyConfiguration}
		default:
			c.Errorf(member(field, i, "patchType"), "it must be JSONPatch, with jsonPatch, or ApplyConfiguration, with applyConfiguration")
		}
	}
	return mutations
}

// Mutate gives the request's object with one mutation applied, which may share parts with the request's.
// For the next mutation to see it, start a new evaluation on [policies.Request.WithObject].
func (e *Evaluation) Mutate(m Mutation) (map[string]any, error) {
	return e.MutateObject(m, e.request.Member("object"))
}

// MutateObject is Mutate for an object other than the one that the expression reads. It does not edit the object.
func (e *Evaluation) MutateObject(m Mutation, object map[string]any) (map[string]any, error) {
	value, err := e.Eval(m.expression)
	if err != nil {
		return nil, err
	}
	return m.apply(value, object)
}

func applyJSONPatch(value ref.Val, object map[string]any) (map[string]any, error) {
	patch, err := jsonPatch(value)
	if err != nil || len(patch) == 0 {
		return object, err
	}
	data, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	data, err = patch.Apply(data)
	switch {
	case errors.Is(err, jsonpatch.ErrTestFailed):
		return object, nil // a test is how a patch makes itself conditional
	case err != nil:
		return nil, fmt.Errorf("JSON Patch: %w", err)
	}
	parsed, err := fastjson.ParseBytes(data)
	patched, isObject := policies.DecodeJSON(parsed).(map[string]any)
	if err != nil || !isObject {
		return nil, errors.New("JSON Patch: the result is not an object")
	}
	return patched, nil
}

func jsonPatch(value ref.Val) (jsonpatch.Patch, error) {
	list, ok := value.(traits.Lister)
	if !ok {
		return nil, fmt.Errorf("type mismatch: a JSON patch must be a list, not %s", value.Type().TypeName())
	}
	operations := []map[string]any{}
	for items := list.Iterator(); items.HasNext() == types.True; {
		operation, err := patchOperation(items.Next())
		if err != nil {
			return nil, err
		}
		operations = append(operations, operation)
	}
	data, err := json.Marshal(operations)
	if err != nil {
		return nil, err
	}
	return jsonpatch.DecodePatch(data)
}

func patchOperation(item ref.Val) (map[string]any, error) {
	native, err := item.ConvertToNative(reflect.TypeFor[*mutation.JSONPatchVal]())
	step, ok := native.(*mutation.JSONPatchVal)
	if err != nil || !ok {
		return nil, fmt.Errorf("type mismatch: a JSON patch must hold JSONPatch, not %s", item.Type().TypeName())
	}
	operation := map[string]any{"op": step.Op, "path": step.Path}
	if step.From != "" {
		operation["from"] = step.From
	}
	if step.Val != nil {
		operation["value"], err = JSON(step.Val)
	}
	return operation, err
}

// JSON is the reverse of [Value], for any result that JSON can hold, an Object too.
func JSON(value any) (any, error) {
	switch typed := value.(type) {
	case nil, types.Null, structpb.NullValue:
		return nil, nil
	case bool, string, int64, uint64, float64, []byte:
		return value, nil
	case *dynamic.ObjectVal:
		if err := typed.CheckTypeNamesMatchFieldPathNames(); err != nil {
			return nil, fmt.Errorf("type mismatch: %w", err)
		}
		return JSON(typed.Value())
	case traits.Mapper:
		return mapAsJSON(typed)
	case traits.Lister:
		items := []any{}
		for all := typed.Iterator(); all.HasNext() == types.True; {
			item, err := JSON(all.Next())
			if err != nil {
				return nil, err
			}
			items = append(items, item)
		}
		return items, nil
	case *types.Err:
		return nil, typed
	case types.Timestamp, types.Duration:
		return typed.(ref.Val).ConvertToType(types.StringType).Value(), nil
	case types.Bool, types.String, types.Int, types.Uint, types.Double, types.Bytes:
		return typed.(ref.Val).Value(), nil
	case ref.Val:
		return nil, fmt.Errorf("a value of type %s cannot be written as JSON", typed.Type().TypeName())
	}
	return JSON(types.DefaultTypeAdapter.NativeToValue(value))
}

func mapAsJSON(mapper traits.Mapper) (map[string]any, error) {
	members := map[string]any{}
	for keys := mapper.Iterator(); keys.HasNext() == types.True; {
		key, ok := keys.Next().(types.String)
		if !ok {
			return nil, errors.New("a map whose keys are not strings cannot be written as JSON")
		}
		member, err := JSON(mapper.Get(key))
		if err != nil {
			return nil, err
		}
		members[string(key)] = member
	}
	return members, nil
}
