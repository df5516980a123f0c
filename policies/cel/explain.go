package cel

import (
	"fmt"
	"strings"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"
	"github.com/google/cel-go/parser"
	admissioncel "k8s.io/apiserver/pkg/admission/plugin/cel"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"postern.dev/postern/policies"
)

// A role is what an expression is for.
type role int

const (
	// asValue is a variable, a message or an annotation. None decides anything by itself.
	asValue role = iota
	asCondition
	asValidation
	asMutation
)

func (expression *Expression) place() policies.Place {
	return policies.Place{File: expression.doc.File, Line: expression.doc.LineOfField(expression.field)}
}

// places lists the expressions that tests should reach.
func (c *Compiler) places() []policies.Place {
	var places []policies.Place
	for _, expression := range c.compiled {
		if expression.role != asValue {
			places = append(places, expression.place())
		}
	}
	return places
}

// record adds the result of an expression to a trace.
func (e *Evaluation) record(trace *policies.Trace, expression *Expression, value ref.Val, err error) {
	if expression.role == asValue {
		return
	}
	// Any test evaluates a validation. As with a rule in Rego, it is covered once it has denied something.
	if expression.role != asValidation || value == types.False {
		trace.Coverage.Reach(expression.place())
	}
	if !trace.Explain {
		return
	}

	trace.Judged = trace.Judged || expression.role != asCondition
	if expression.role == asCondition && value == types.False {
		trace.Miss = strings.TrimSuffix(strings.TrimPrefix(expression.field, "spec."), ".expression")
	}
	explained := e.explain(expression)
	switch {
	case err != nil:
		explained.Result = "error: " + err.Error()
	case expression.role == asMutation:
		explained.Result = "evaluated"
	default:
		explained.Result = format(value)
	}
	trace.Add(explained)
}

// explain evaluates an expression once more, apart from the evaluation whose result and cost count, and keeps every part's value.
func (e *Evaluation) explain(expression *Expression) policies.Expression {
	place := expression.place()
	explained := policies.Expression{File: place.File, Line: place.Line, Text: strings.Join(strings.Fields(expression.Text), " ")}
	tracked, err := expression.tracked()
	if err != nil {
		explained.Result = "error: " + err.Error()
		return explained
	}

	names := &activation{evaluation: e.aside(), expression: expression}
	value, details, _ := tracked.program.ContextEval(e.ctx, names) // an error is also the value
	if details == nil || details.State() == nil {
		return explained
	}
	explained.Result = format(value)
	w := walk{evaluation: e, variables: expression.variables, state: details.State(), source: tracked.ast.SourceInfo()}
	w.decide(&explained, tracked.ast.Expr())
	return explained
}

// A trackedProgram keeps the last value of each node of its syntax tree.
type trackedProgram struct {
	ast     *ast.AST
	program celgo.Program
}

func track(env *celgo.Env, text string) (trackedProgram, error) {
	env, err := env.Extend(celgo.EnableMacroCallTracking()) // without it, a macro cannot be written out again
	if err != nil {
		return trackedProgram{}, err
	}
	checked, issues := env.Compile(text)
	if issues.Err() != nil {
		return trackedProgram{}, issues.Err()
	}
	program, err := env.Program(checked, celgo.EvalOptions(celgo.OptTrackState), celgo.InterruptCheckFrequency(celconfig.CheckFrequency))
	return trackedProgram{checked.NativeRep(), program}, err
}

// A walk goes down an expression that has been evaluated, along the parts that decided it.
type walk struct {
	evaluation *Evaluation
	variables  *variables
	state      interpreter.EvalState
	source     *ast.SourceInfo
}

func (w walk) value(node ast.Expr) ref.Val {
	value, _ := w.state.Value(node.ID())
	return value
}

func (w walk) text(node ast.Expr) string {
	text, _ := parser.Unparse(node, w.source) // a node that a macro made may have no text
	return strings.Join(strings.Fields(text), " ")
}

// decide names the parts that decided, unless that is the whole.
func (w walk) decide(explained *policies.Expression, root ast.Expr) {
	for _, node := range w.deciders(root) {
		if node.ID() == root.ID() {
			w.read(explained, node)
			continue
		}
		part := policies.Expression{Text: w.text(node), Result: format(w.value(node))}
		w.read(&part, node)
		explained.Because = append(explained.Because, part)
	}
}

// deciders goes through and, or, conditionals, all and exists, to the smallest parts that settled them.
func (w walk) deciders(node ast.Expr) []ast.Expr {
	if body := w.settlingBody(node); body != nil {
		return w.deciders(body)
	}
	call := node.AsCall()
	var parts []ast.Expr
	switch call.FunctionName() {
	case operators.LogicalAnd:
		parts = w.settling(call.Args(), types.False)
	case operators.LogicalOr:
		parts = w.settling(call.Args(), types.True)
	case operators.Conditional:
		parts = w.branch(call.Args())
	case operators.LogicalNot:
		if w.settlingBody(call.Args()[0]) == nil {
			return []ast.Expr{node}
		}
		parts = call.Args()
	default:
		return []ast.Expr{node}
	}

	var deciders []ast.Expr
	for _, part := range parts {
		if part.Kind() != ast.LiteralKind {
			deciders = append(deciders, w.deciders(part)...)
		}
	}
	return deciders
}

// settling gives the first operand whose value ends the evaluation, or else all.
func (w walk) settling(operands []ast.Expr, ends types.Bool) []ast.Expr {
	for i, operand := range operands {
		if w.value(operand) == ends {
			return operands[i : i+1]
		}
	}
	return operands
}

// branch gives the condition of a conditional, and the branch that was taken.
func (w walk) branch(operands []ast.Expr) []ast.Expr {
	switch w.value(operands[0]) {
	case types.True:
		return operands[:2]
	case types.False:
		return []ast.Expr{operands[0], operands[2]}
	}
	return operands[:1]
}

// settlingBody gives the predicate of an all or an exists that stopped at some item, or nil. Its last values are that item's.
func (w walk) settlingBody(node ast.Expr) ast.Expr {
	if node.Kind() != ast.ComprehensionKind {
		return nil
	}
	step, value := node.AsComprehension().LoopStep().AsCall(), w.value(node)
	if step.FunctionName() == operators.LogicalAnd && value == types.False ||
		step.FunctionName() == operators.LogicalOr && value == types.True {
		return step.Args()[1]
	}
	return nil
}

// read adds the values of the fields and variables in a part.
func (w walk) read(explained *policies.Expression, node ast.Expr) {
	name, value := "", w.value(node)
	if isPath(node) && value != nil {
		name = w.text(node)
	}
	variable, isVariable := strings.CutPrefix(name, admissioncel.VariableVarName+".")
	switch {
	case isVariable && value.Type() == types.BoolType && w.variables != nil && w.variables.expressions[variable] != nil:
		explained.Because = append(explained.Because, w.evaluation.explain(w.variables.expressions[variable]))
	case name == "":
		for _, part := range w.parts(node) {
			w.read(explained, part)
		}
	case name == explained.Text && value.Type() == types.BoolType:
	case isData(value):
		explained.See(name, format(value))
	}
}

// parts leaves out the body of a loop that ran to its end, since its values are only those of the last item.
func (w walk) parts(node ast.Expr) []ast.Expr {
	switch node.Kind() {
	case ast.SelectKind:
		return []ast.Expr{node.AsSelect().Operand()}
	case ast.ListKind:
		return node.AsList().Elements()
	case ast.ComprehensionKind:
		if body := w.settlingBody(node); body != nil {
			return []ast.Expr{body}
		}
		return []ast.Expr{node.AsComprehension().IterRange()}
	case ast.CallKind:
		if call := node.AsCall(); call.IsMemberFunction() {
			return append([]ast.Expr{call.Target()}, call.Args()...)
		}
	}
	return node.AsCall().Args()
}

// isPath is true of a name, and of what selects from one.
func isPath(node ast.Expr) bool {
	switch call := node.AsCall(); call.FunctionName() {
	case operators.Index, operators.OptIndex, operators.OptSelect:
		return isPath(call.Args()[0])
	}
	return node.Kind() == ast.IdentKind || node.Kind() == ast.SelectKind && isPath(node.AsSelect().Operand())
}

// isData is false of what only has methods, such as the authorizer.
func isData(value ref.Val) bool {
	kind, isType := value.Type().(*types.Type)
	return isType && (kind.Kind() != types.StructKind && kind.Kind() != types.OpaqueKind || kind.TypeName() == types.OptionalType.TypeName())
}

func format(value ref.Val) string {
	switch value := value.(type) {
	case nil:
		return "not evaluated"
	case *types.Err:
		return fmt.Sprint("error: ", value)
	}
	return types.Format(value)
}
