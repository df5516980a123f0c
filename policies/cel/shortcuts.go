package cel

import (
	"sync"

	"github.com/google/cel-go/common/ast"
	"k8s.io/apimachinery/pkg/util/sets"
	admissioncel "k8s.io/apiserver/pkg/admission/plugin/cel"

	"postern.dev/postern/policies"
	"postern.dev/postern/policies/cel/internal/reads"
)

// Every result is that of Kubernetes' interpreter, with its cost tracking on. Two shortcuts spare it work. Both rest on
// the claim of package reads: inputs that agree on what an expression reads give it one value, at one cost.
//
//  1. The memo. A condition's result is kept under a SHA-256 of what it reads, also through variables. Its bill is kept
//     with it and paid again, so a budget runs out where it would have. Parameters are an input like any other.
//     A policy's validations also have a memo together, which is asked first.
//  2. Shared variables. Policies in CEL cannot import each other, so a library repeats its variables. One that reads only
//     object is evaluated once a request, however many policies define it in the same words. Each of them pays for it.
//
// Neither keeps an error, or a result that was reached after the time was up, since || and && can hide an interruption.
// Neither is taken for an expression that asks the cluster, or calls a function that is not Kubernetes' own.
//
// A third shortcut is in compiling: expressions with one programKey share a program, which holds nothing of their policies.

// TakeShortcuts turns them on for what is compiled next, unless the settings forbid it.
func (c *Compiler) TakeShortcuts(settings policies.Settings) *Compiler {
	if !settings.NoShortcuts {
		c.takesShortcuts, c.selfCheck, c.cache = true, settings.SelfCheck, settings.CompileCache
	}
	return c
}

// pureOverloads are Kubernetes' own. The authorizer's are among them, but only a variable leads to those.
var pureOverloads = sync.OnceValue(func() sets.Set[string] {
	ids := sets.New[string]()
	for _, function := range Admission.env().Functions() {
		for _, overload := range function.OverloadDecls() {
			ids.Insert(overload.ID())
		}
	}
	return ids
})

// readsOf analyses expressions of one policy.
func readsOf(expressions ...*Expression) *reads.Reads {
	checked := make([]*ast.AST, len(expressions))
	for i, expression := range expressions {
		checked[i] = expression.AST.NativeRep()
	}
	return reads.Of(checked, expressions[0].variables.definitions(), pureOverloads().Has)
}

func (e *Evaluation) mayKeep(result outcome) bool { return result.err == nil && e.ctx.Err() == nil }

// sharing gives a function that reports whether policies may share a variable. It is nil if shortcuts are off.
func (c *Compiler) sharing(variable *Expression) func() bool {
	if !c.takesShortcuts {
		return nil
	}
	check := c.selfCheck
	readsOnlyObject := sync.OnceValue(func() bool {
		read := readsOf(variable)
		return read.Only(admissioncel.ObjectVarName) && !read.UsesVariables
	})
	return func() bool { return !check.Failed() && readsOnlyObject() }
}

type sharedKey struct{}

// shared evaluates a variable, unless another policy has done so for this request.
func (e *Evaluation) shared(variable *Expression) outcome {
	_, replaced := e.bindings[admissioncel.ObjectVarName]
	if replaced || e.plain || variable.sharable == nil || !variable.sharable() {
		return e.evaluate(variable)
	}
	byText, _ := policies.Convert(e.request.Conversions, sharedKey{}, func() (map[string]outcome, error) {
		return map[string]outcome{}, nil
	})
	result, known := byText[variable.Text]
	if known {
		result.bill.expression = variable
		return result
	}
	result = e.evaluate(variable)
	if e.mayKeep(result) {
		byText[variable.Text] = result
	}
	return result
}
