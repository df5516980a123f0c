package cel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	celgo "github.com/google/cel-go/cel"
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

	// plain is set if no shortcut may be taken.
	plain bool

	// variables have the outcome of each that has been evaluated, and paid lists those whose cost has been spent.
	variables map[*Expression]outcome
	paid      []*Expression
	spent     uint64
	// failure is set if the expression that is running could not ask the authorizer, which CEL would take for a refusal.
	failure error
}

// NewEvaluation is cheap: the request is converted when an expression first reads it, and once for all policies.
func NewEvaluation(ctx context.Context, request *policies.Request, bindings Bindings) *Evaluation {
	return &Evaluation{ctx: ctx, request: request, bindings: bindings, trace: policies.TraceOf(ctx)}
}

// aside starts a plain evaluation of the same request, whose costs do not count.
func (e *Evaluation) aside() *Evaluation {
	return &Evaluation{ctx: e.ctx, request: e.request, bindings: e.bindings, plain: true}
}

// Eval runs one expression, with a budget of its own. Errors are worded as the apiserver's.
func (e *Evaluation) Eval(expression *Expression) (ref.Val, error) {
	e.spent = 0
	return e.evalWithin(celconfig.RuntimeCELCostBudget, expression)
}

// evalWithin fails with ErrOutOfBudget once the expressions since spent was reset have cost more than the budget.
func (e *Evaluation) evalWithin(budget uint64, expression *Expression) (ref.Val, error) {
	return e.accept(budget, expression, e.remembered(expression))
}

// accept pays for an outcome, and words its error.
func (e *Evaluation) accept(budget uint64, expression *Expression, result outcome) (ref.Val, error) {
	e.pay(&result.bill)
	value, err := result.value, result.err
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

// An outcome is the result of one run of an expression.
type outcome struct {
	value ref.Val
	err   error
	bill  bill
}

// A bill is what one run of an expression cost, apart from the variables that it read, which have their own.
type bill struct {
	expression *Expression
	cost       uint64
	variables  []*bill
}

// pay spends a variable's cost the first time that it is read, as the apiserver does.
func (e *Evaluation) pay(b *bill) {
	e.spent += b.cost
	for _, variable := range b.variables {
		if !slices.Contains(e.paid, variable.expression) {
			e.paid = append(e.paid, variable.expression)
			e.pay(variable)
		}
	}
}

// evaluate runs the interpreter.
func (e *Evaluation) evaluate(expression *Expression) outcome {
	var (
		result  outcome
		details *celgo.EvalDetails
	)
	// A variable's failure is also its reader's, but not the reverse: other readers may get the variable from a shortcut.
	readersFailure := e.failure
	e.failure = nil

	names := &activation{evaluation: e, expression: expression}
	if expression.program.loops {
		result.value, details, result.err = expression.program.ContextEval(e.ctx, names)
	} else {
		result.value, details, result.err = expression.program.Eval(names)
	}
	result.bill = bill{expression: expression, variables: names.bills}
	if cost := details.ActualCost(); cost != nil {
		result.bill.cost = *cost
	}
	if e.failure != nil {
		result.value, result.err = nil, e.failure
	}
	e.failure = cmp.Or(e.failure, readersFailure)
	return result
}

// An activation gives one run of an expression the inputs and its policy's variables.
type activation struct {
	evaluation *Evaluation
	expression *Expression
	// variables are made when they are first read, and bills are those of the ones read so far.
	variables ref.Val
	bills     []*bill
}

func (a *activation) Parent() interpreter.Activation { return nil }

func (a *activation) ResolveName(name string) (any, bool) {
	if name != admissioncel.VariableVarName {
		return (*inputs)(a.evaluation).ResolveName(name)
	}
	if a.variables == nil {
		a.variables = a.expression.variables.values(a)
	}
	return a.variables, true
}

// inputs are an Evaluation's bindings, and the parts of its request.
type inputs Evaluation

func (i *inputs) Parent() interpreter.Activation { return nil }

func (i *inputs) ResolveName(name string) (any, bool) {
	e := (*Evaluation)(i)
	if value, bound := e.bindings[name]; bound {
		if get, lazy := value.(func() ref.Val); lazy {
			return get(), true
		}
		return value, true
	}
	switch name {
	case admissioncel.ObjectVarName, admissioncel.OldObjectVarName:
		return memberValue(e.request, name), true
	case admissioncel.RequestVarName:
		return orError(requestValue(e.request)), true
	case admissioncel.NamespaceVarName:
		return orError(namespaceValue(e.ctx, e.request)), true
	case admissioncel.AuthorizerVarName, admissioncel.RequestResourceAuthorizerVarName:
		return e.authorizerValue(name), true
	}
	return nil, false
}

func orError(value any, err error) any {
	if err != nil {
		return types.WrapErr(err)
	}
	return value
}
