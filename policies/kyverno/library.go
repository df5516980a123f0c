package kyverno

import (
	"context"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/ext"
	"sigs.k8s.io/yaml"

	"postern.dev/postern/policies"
	"postern.dev/postern/policies/cel"
)

const (
	exceptionsVariable = "exceptions"
	resourceVariable   = "resource"
	imageVariable      = "image"
	// nowVariable is what time.now() stands for. No expression can name it.
	nowVariable = "@now"
)

// The environments of ValidatingPolicy and MutatingPolicy. The namespaced kinds read only their own namespace.
var (
	libraryEnvironment    = cel.Admission.Extend(libraries)
	clusterEnvironment    = libraryEnvironment.Extend(func() []celgo.EnvOption { return resourceLibrary(false) })
	namespacedEnvironment = libraryEnvironment.Extend(func() []celgo.EnvOption { return resourceLibrary(true) })

	clusterMutationEnvironment    = clusterEnvironment.Extend(cel.PatchTypes)
	namespacedMutationEnvironment = namespacedEnvironment.Extend(cel.PatchTypes)
)

func environmentOf(program *Program) *cel.Environment {
	switch mutates, namespaced := program.policy.Mutates(), program.namespace != ""; {
	case mutates && namespaced:
		return namespacedMutationEnvironment
	case mutates:
		return clusterMutationEnvironment
	case namespaced:
		return namespacedEnvironment
	}
	return clusterEnvironment
}

// bindings are the values of the variables that Kyverno adds.
func (p *Program) bindings(ctx context.Context, request *policies.Request) cel.Bindings {
	r := &reader{ctx: ctx, program: p, request: request}
	return cel.Bindings{
		resourceVariable:   opaque[*reader]{resourceType, r},
		imageVariable:      opaque[*reader]{imageReaderType, r},
		nowVariable:        types.Timestamp{Time: request.Now},
		exceptionsVariable: allowance{}.value,
	}
}

func libraries() []celgo.EnvOption {
	text, list := celgo.StringType, celgo.ListType(celgo.DynType)
	return slices.Concat(imageLibrary(), timeLibrary(), []celgo.EnvOption{
		ext.Bindings(), ext.Encoders(), ext.Math(), ext.Protos(),
		celgo.Variable(exceptionsVariable, celgo.MapType(text, celgo.ListType(text))),

		onText("md5", text, func(s string) (any, error) { return fmt.Sprintf("%x", md5.Sum([]byte(s))), nil }),
		onText("sha1", text, func(s string) (any, error) { return fmt.Sprintf("%x", sha1.Sum([]byte(s))), nil }),
		onText("sha256", text, func(s string) (any, error) { return fmt.Sprintf("%x", sha256.Sum256([]byte(s))), nil }),
		onText("json.unmarshal", celgo.DynType, parseJSON),
		onText("yaml.parse", celgo.DynType, parseYAML),
		onText("x509.decode", celgo.DynType, decodeCertificate),
		onText("parseServiceAccount", celgo.MapType(text, text), parseServiceAccount),
		onText("random", text, func(pattern string) (any, error) { return randomText(pattern) }),
		function("random", nil, text, func([]ref.Val) (any, error) { return randomText("[0-9a-z]{8}") }),
		function("math.round", []*celgo.Type{celgo.DoubleType, celgo.IntType}, celgo.DoubleType, round),
		function("listObjToMap", []*celgo.Type{list, list, text, text}, celgo.MapType(text, celgo.DynType), zipToMap),
	})
}

// A body implements a function. CEL has checked the types of the arguments, and converts the result.
type body func(args []ref.Val) (any, error)

func (b body) binding() celgo.OverloadOpt {
	return celgo.FunctionBinding(func(args ...ref.Val) ref.Val {
		result, err := b(args)
		if err != nil {
			return types.WrapErr(err)
		}
		return types.DefaultTypeAdapter.NativeToValue(result)
	})
}

const overloadPrefix = "kyverno_"

func overloadID(name string, args []*celgo.Type) string {
	return fmt.Sprint(overloadPrefix, name, args)
}

func function(name string, args []*celgo.Type, result *celgo.Type, b body) celgo.EnvOption {
	return celgo.Function(name, celgo.Overload(overloadID(name, args), args, result, b.binding()))
}

// method is a function that is called on its first argument.
func method(name string, args []*celgo.Type, result *celgo.Type, b body) celgo.EnvOption {
	return celgo.Function(name, celgo.MemberOverload(overloadID(name, args), args, result, b.binding()))
}

func onText(name string, result *celgo.Type, call func(string) (any, error)) celgo.EnvOption {
	return function(name, []*celgo.Type{celgo.StringType}, result, func(args []ref.Val) (any, error) { return call(as[string](args[0])) })
}

// as gives the Go value of an argument, or the zero value if it is of another type.
func as[T any](arg ref.Val) T {
	value, _ := arg.Value().(T)
	return value
}

// An opaque is a Go value that expressions can only hand to functions.
type opaque[T comparable] struct {
	celType *types.Type
	value   T
}

func (o opaque[T]) Type() ref.Type              { return o.celType }
func (o opaque[T]) Value() any                  { return o.value }
func (o opaque[T]) Equal(other ref.Val) ref.Val { return types.Bool(o.value == as[T](other)) }

func (o opaque[T]) ConvertToNative(to reflect.Type) (any, error) {
	return nil, fmt.Errorf("%s cannot be converted to %s", o.celType, to)
}

func (o opaque[T]) ConvertToType(to ref.Type) ref.Val {
	if to == types.TypeType {
		return o.celType
	}
	return types.NewErr("%s cannot be converted to %s", o.celType, to.TypeName())
}

// timeLibrary reads the request's clock, which a function could not, by making time.now() a variable.
func timeLibrary() []celgo.EnvOption {
	now := func(factory celgo.MacroExprFactory, target ast.Expr, _ []ast.Expr) (ast.Expr, *common.Error) {
		if target.AsIdent() != "time" {
			return nil, nil
		}
		return factory.NewIdent(nowVariable), nil
	}
	truncate := func(args []ref.Val) (any, error) {
		return args[0].(types.Timestamp).Truncate(args[1].(types.Duration).Duration), nil
	}
	toCron := func(args []ref.Val) (any, error) {
		t := args[0].(types.Timestamp)
		return fmt.Sprintf("%d %d %d %d %d", t.Minute(), t.Hour(), t.Day(), t.Month(), t.Weekday()), nil
	}
	return []celgo.EnvOption{
		celgo.Variable(nowVariable, celgo.TimestampType),
		celgo.Macros(celgo.ReceiverMacro("now", 0, now)),
		function("time.truncate", []*celgo.Type{celgo.TimestampType, celgo.DurationType}, celgo.TimestampType, truncate),
		function("time.toCron", []*celgo.Type{celgo.TimestampType}, celgo.StringType, toCron),
	}
}

// parseJSON makes every number a double, as Kyverno does.
func parseJSON(text string) (value any, err error) {
	err = json.Unmarshal([]byte(text), &value)
	return value, err
}

func parseYAML(text string) (value any, err error) {
	err = yaml.Unmarshal([]byte(text), &value)
	return value, err
}

// parseServiceAccount gives empty names for any other user.
func parseServiceAccount(username string) (any, error) {
	rest, isServiceAccount := strings.CutPrefix(username, serviceAccountPrefix)
	namespace, name, isWhole := strings.Cut(rest, ":")
	if !isServiceAccount || !isWhole {
		namespace, name = "", ""
	}
	return map[string]string{"Namespace": namespace, "Name": name}, nil
}

// round keeps a number of decimal places.
func round(args []ref.Val) (any, error) {
	scale := math.Pow(10, float64(as[int64](args[1])))
	return math.Round(as[float64](args[0])*scale) / scale, nil
}

// zipToMap takes its keys from a field of one list's objects, and its values from a field of another's.
func zipToMap(args []ref.Val) (any, error) {
	keys, keysErr := fieldOfEach(args[0], as[string](args[2]))
	values, valuesErr := fieldOfEach(args[1], as[string](args[3]))
	if err := errors.Join(keysErr, valuesErr); err != nil {
		return nil, err
	}
	if len(keys) != len(values) {
		return nil, fmt.Errorf("listObjToMap: one list has %d items and the other %d", len(keys), len(values))
	}
	zipped := make(map[string]any, len(keys))
	for i, key := range keys {
		name, isText := key.(string)
		if !isText {
			return nil, fmt.Errorf("listObjToMap: item %d has no text under %s", i, args[2])
		}
		zipped[name] = values[i]
	}
	return zipped, nil
}

func fieldOfEach(list ref.Val, field string) ([]any, error) {
	converted, err := cel.JSON(list)
	items, _ := converted.([]any)
	for i, item := range items {
		object, _ := item.(map[string]any)
		items[i] = object[field]
	}
	return items, err
}
