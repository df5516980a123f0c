package cel

import (
	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
)

// lenientReceiver lets a method of optionals, such as orValue, be called on a value that is not optional. The releases of
// CEL in Kubernetes 1.34 and in Kyverno allow that, and published policies count on it, but later releases fail.
func lenientReceiver(method string) []celgo.EnvOption {
	wrapper := "@" + method
	expand := func(factory celgo.MacroExprFactory, target ast.Expr, args []ast.Expr) (ast.Expr, *common.Error) {
		if selectsOptionally(target) {
			return nil, nil // the call stays as it is, and so does its cost
		}
		return factory.NewMemberCall(method, factory.NewCall(wrapper, target), args...), nil
	}
	optional := celgo.OptionalType(celgo.TypeParamType("V"))
	return []celgo.EnvOption{
		celgo.Macros(celgo.ReceiverMacro(method, 1, expand)),
		celgo.Function(wrapper, celgo.Overload(wrapper, []*celgo.Type{optional}, optional), celgo.SingletonUnaryBinding(asOptional)),
	}
}

// selectsOptionally is true of a path such as a.?b.c, whose value is always optional.
func selectsOptionally(path ast.Expr) bool {
	for path.Kind() == ast.SelectKind {
		path = path.AsSelect().Operand()
	}
	function := path.AsCall().FunctionName()
	return function == operators.OptSelect || function == operators.OptIndex
}

func asOptional(value ref.Val) ref.Val {
	if _, isOptional := value.(*types.Optional); isOptional {
		return value
	}
	return types.OptionalOf(value)
}
