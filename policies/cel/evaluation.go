package cel

import (
	"context"
	"errors"
	"fmt"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"
	admissioncel "k8s.io/apiserver/pkg/admission/plugin/cel"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"postern.dev/postern/policies"
)

// ErrOutOfBudget ends an evaluation whose expressions together cost more than the apiserver allows.
var ErrOutOfBudget = errors.New("validation failed due to running out of cost budget, no further validation rules will be run")

// Bindings are the values of a dialect's own variables. They may also replace those of [Admission].
// A value is a ref.Val, a result of [Value], or a func() ref.Val that is called whenever the variable is read.
type Bindings map[string]any

// An Evaluation runs a policy's expressions on one request, and evaluates each of its variables at most once.
// It is for one goroutine.
type Evaluation struct {
	ctx      context.Context
	request  *policies.Request
	bindings Bindings
	trace    *policies.Trace

	// current are the variables of the expression that is running, and values are those of each policy met so far.
	current *variables
	values  map[*variables]ref.Val
	spent   uint64
	// failure is set if the authorizer could not be asked, which CEL would take for a refusal.
	failure error
}

// NewEvaluation is cheap: the request is converted when an expression first reads it, and once for all policies.
func NewEvaluation(ctx context.Context, request *policies.Request, bindings Bindings) *Evaluation {
	return &Evaluation{ctx: ctx, request: request, bindings: bindings, trace: policies.TraceOf(ctx)}
}

// Eval runs one expression, with a budget of its own. Errors are worded as the apiserver's.
func (e *Evaluation) Eval(expression *Expression) (ref.Val, error) {
	e.spent = 0
	return e.evalWithin(celconfig.RuntimeCELCostBudget, expression)
}

// evalWithin fails with ErrOutOfBudget once the expressions since spent was reset have cost more than the budget.
func (e *Evaluation) evalWithin(budget uint64, expression *Expression) (ref.Val, error) {
	e.current, e.failure = expression.variables, nil
	value, err := e.run(expression)
	if e.trace != nil {
		e.record(e.trace, expression, value, err)
	}
	switch {
	case e.spent > budget:
		return nil, ErrOutOfBudget
	case err != nil:
		return nil, fmt.Errorf("expression '%s' resulted in error: %w", expression.Text, err)
	}
	return value, nil
}

func (e *Evaluation) run(expression *Expression) (ref.Val, error) {
	if settled := e.settledByKind(expression); settled != nil {
		e.spent += settled.cost
		return settled.value, nil
	}
	result := expression.eval(e.ctx, (*activation)(e))
	e.spent += result.cost
	if e.failure != nil {
		return nil, e.failure
	}
	return result.value, result.err
}

func (expression *Expression) eval(ctx context.Context, names interpreter.Activation) outcome {
	value, details, err := expression.program.ContextEval(ctx, names)
	result := outcome{value: value, err: err}
	if cost := details.ActualCost(); cost != nil {
		result.cost = *cost
	}
	return result
}

// An activation is an Evaluation as the interpreter sees it.
type activation Evaluation

func (a *activation) Parent() interpreter.Activation { return nil }

func (a *activation) ResolveName(name string) (any, bool) {
	e := (*Evaluation)(a)
	if value, bound := e.bindings[name]; bound {
		if get, lazy := value.(func() ref.Val); lazy {
			return get(), true
		}
		return value, true
	}
	switch name {
	case admissioncel.ObjectVarName, admissioncel.OldObjectVarName:
		return memberValue(e.request, name), true
	case admissioncel.VariableVarName:
		return e.variableValues(), true
	case admissioncel.RequestVarName:
		return orError(requestValue(e.request)), true
	case admissioncel.NamespaceVarName:
		return orError(namespaceValue(e.ctx, e.request)), true
	case admissioncel.AuthorizerVarName, admissioncel.RequestResourceAuthorizerVarName:
		return e.authorizerValue(name), true
	}
	return nil, false
}

func (e *Evaluation) variableValues() ref.Val {
	if e.values == nil {
		e.values = map[*variables]ref.Val{}
	}
	if e.values[e.current] == nil {
		e.values[e.current] = e.current.values(e)
	}
	return e.values[e.current]
}

func orError(value any, err error) any {
	if err != nil {
		return types.WrapErr(err)
	}
	return value
}
