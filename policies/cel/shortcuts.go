package cel

import (
	"reflect"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"
	admissioncel "k8s.io/apiserver/pkg/admission/plugin/cel"

	"postern.dev/postern/policies"
)

// Policies in CEL cannot import each other, so a library repeats itself in two ways, and this file has a shortcut for each.
// Both give the value and the cost that evaluating anew would. They are taken only where every function is Kubernetes' own,
// since those depend on nothing but their arguments.

// An outcome is the result of one run of an expression.
type outcome struct {
	value ref.Val
	cost  uint64
	err   error
}

// seesOwnObject reports whether object is the request's, and is not null.
func (e *Evaluation) seesOwnObject() bool {
	_, replaced := e.bindings[admissioncel.ObjectVarName]
	return !replaced && e.request.Object != nil
}

type sharedKey struct{}

// runVariable evaluates once a request a variable that reads only object, however many policies define it in the same words.
func (e *Evaluation) runVariable(expression *Expression) (ref.Val, error) {
	if !expression.readsOnlyObject || !e.seesOwnObject() {
		return e.run(expression)
	}
	shared, _ := policies.Convert(e.request.Conversions, sharedKey{}, func() (map[string]outcome, error) {
		return map[string]outcome{}, nil
	})
	known, ok := shared[expression.Text]
	if !ok {
		known = expression.eval(e.ctx, (*activation)(e))
	}
	// One policy's timeout must not fail the next.
	if !ok && known.err == nil {
		shared[expression.Text] = known
	}
	e.spent += known.cost
	return known.value, known.err
}

// readsOnlyObject looks at every name in an expression, and allows those that its own macros bind.
func readsOnlyObject(expression *Expression) bool {
	for _, reference := range expression.AST.NativeRep().ReferenceMap() {
		switch reference.Name {
		case admissioncel.OldObjectVarName, admissioncel.RequestVarName, admissioncel.NamespaceVarName, admissioncel.ParamsVarName,
			admissioncel.VariableVarName, admissioncel.AuthorizerVarName, admissioncel.RequestResourceAuthorizerVarName:
			return false
		}
	}
	return true
}

// maxKinds bounds what is remembered against a caller that invents kinds.
const maxKinds = 64

// kindOutcomes remember the kinds that settle a condition by themselves, as Pod settles "object.kind != 'Job' || ...".
type kindOutcomes struct {
	byKind sync.Map // of *outcome, which is nil if the condition reads more than the kind
	count  atomic.Int32
}

// mayTestKind is true of a condition that names object.kind, and that never uses the object whole.
// So a kindProbe is only ever asked for a field.
func mayTestKind(expression *Expression) bool {
	for _, name := range ast.MatchDescendants(ast.NavigateAST(expression.AST.NativeRep()), ast.KindMatcher(ast.IdentKind)) {
		parent, _ := name.Parent()
		if name.AsIdent() == admissioncel.ObjectVarName && (parent == nil || parent.Kind() != ast.SelectKind) {
			return false
		}
	}
	return expression.AST.OutputType().IsExactType(types.BoolType) && strings.Contains(expression.Text, "object.kind")
}

// settledByKind gives nil unless the object's kind is all that the expression would read.
func (e *Evaluation) settledByKind(expression *Expression) *outcome {
	known := expression.kindOutcomes
	if known == nil || !e.seesOwnObject() || e.request.Object.Kind.Kind == "" {
		return nil
	}
	kind := e.request.Object.Kind.Kind
	if settled, ok := known.byKind.Load(kind); ok {
		return settled.(*outcome)
	}
	if known.count.Load() >= maxKinds {
		return nil
	}

	probe := &kindProbe{kind: types.String(kind)}
	settled := new(expression.eval(e.ctx, probe))
	if probe.readMore || settled.err != nil {
		settled = nil
	}
	known.count.Add(1)
	known.byKind.Store(kind, settled)
	return settled
}

// A kindProbe stands for all variables, and for an object that has only a kind. It notes any attempt to read more.
type kindProbe struct {
	kind     types.String
	readMore bool
}

func (p *kindProbe) refuse() ref.Val {
	p.readMore = true
	return types.NewErr("only the kind is known")
}

func (p *kindProbe) ResolveName(name string) (any, bool) {
	if name == admissioncel.ObjectVarName {
		return p, true
	}
	return p.refuse(), true
}

func (p *kindProbe) Get(key ref.Val) ref.Val {
	if key == types.String("kind") {
		return p.kind
	}
	return p.refuse()
}

func (p *kindProbe) Parent() interpreter.Activation { return nil }

func (p *kindProbe) IsSet(ref.Val) ref.Val          { return p.refuse() }
func (p *kindProbe) Equal(ref.Val) ref.Val          { return p.refuse() }
func (p *kindProbe) ConvertToType(ref.Type) ref.Val { return p.refuse() }
func (p *kindProbe) Type() ref.Type                 { return p.refuse().Type() }
func (p *kindProbe) Value() any                     { return p.refuse().Value() }

func (p *kindProbe) ConvertToNative(to reflect.Type) (any, error) {
	return p.refuse().ConvertToNative(to)
}
