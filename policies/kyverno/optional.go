package kyverno

import (
	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
)

// lenientOrValue lets orValue be called on a value that is not optional, which it then gives. The release of CEL
// in Kyverno does that, and published policies count on it, but later releases fail.
func lenientOrValue() []celgo.EnvOption {
	const asOptional = "@asOptional"
	expand := func(factory celgo.MacroExprFactory, target ast.Expr, args []ast.Expr) (ast.Expr, *common.Error) {
		return factory.NewMemberCall("orValue", factory.NewCall(asOptional, target), args...), nil
	}
	wrap := func(value ref.Val) ref.Val {
		if _, isOptional := value.(*types.Optional); isOptional {
			return value
		}
		return types.OptionalOf(value)
	}
	optional := celgo.OptionalType(celgo.TypeParamType("V"))
	return []celgo.EnvOption{
		celgo.Macros(celgo.ReceiverMacro("orValue", 1, expand)),
		celgo.Function(asOptional, celgo.Overload(asOptional, []*celgo.Type{optional}, optional), celgo.SingletonUnaryBinding(wrap)),
	}
}
