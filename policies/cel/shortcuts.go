package cel

import (
	"errors"
	"sync"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/interpreter"
	lru "github.com/hashicorp/golang-lru/v2"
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
//  2. Shared variables. Policies in CEL cannot import each other, so a library repeats its variables. One that reads only
//     object is evaluated once a request, however many policies define it in the same words. Each of them pays for it.
//
// Neither keeps an error, or a result that was reached after the time was up, since || and && can hide an interruption.
// Neither is taken for an expression that asks the cluster, or calls a function that is not Kubernetes' own.

// memoEntries is how many results each condition keeps, at about 200 bytes each. With a memo of its own,
// a condition that reads something new in every object takes no room from the others.
const memoEntries = 128

// shortcuts are those that one expression can take.
type shortcuts struct {
	reads *reads.Reads
	// memo is nil unless the expression is a condition that has keys.
	memo     *lru.Cache[reads.Key, outcome]
	sharable bool
}

// TakeShortcuts turns them on for what is compiled next, unless the settings forbid it.
func (c *Compiler) TakeShortcuts(settings policies.Settings) *Compiler {
	c.takesShortcuts, c.selfCheck = !settings.NoShortcuts, settings.SelfCheck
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

// findShortcuts runs when an expression is first evaluated, so that a start does not pay for it.
func (expression *Expression) findShortcuts() shortcuts {
	read := reads.Of(expression.AST.NativeRep(), expression.variables.definitions(), pureOverloads().Has)
	if read == nil {
		return shortcuts{}
	}
	found := shortcuts{reads: read, sharable: !read.UsesVariables && read.Only(admissioncel.ObjectVarName)}
	atHand := read.Only(admissioncel.ObjectVarName, admissioncel.OldObjectVarName, admissioncel.RequestVarName, admissioncel.ParamsVarName)
	if atHand && expression.AST.OutputType().IsExactType(celgo.BoolType) {
		found.memo, _ = lru.New[reads.Key, outcome](memoEntries) // fails only for a size below one
	}
	return found
}

func (e *Evaluation) shortcutsOf(expression *Expression) shortcuts {
	if expression.shortcuts == nil || e.plain || expression.selfCheck.Failed() {
		return shortcuts{}
	}
	return expression.shortcuts()
}

func (e *Evaluation) mayKeep(result outcome) bool { return result.err == nil && e.ctx.Err() == nil }

// remembered evaluates only what the memo cannot answer.
func (e *Evaluation) remembered(expression *Expression) outcome {
	s := e.shortcutsOf(expression)
	if s.memo == nil {
		return e.evaluate(expression)
	}
	key, hasKey := s.reads.Key((*inputs)(e))
	if !hasKey {
		return e.evaluate(expression)
	}

	result, known := s.memo.Get(key)
	if !known {
		result = e.evaluate(expression)
	}
	if !known && e.mayKeep(result) && types.IsBool(result.value) {
		s.memo.Add(key, result)
	}
	if expression.selfCheck.Due() {
		return e.checked(expression, result)
	}
	return result
}

// checked compares what the shortcuts gave with plain evaluation, whose answer counts if they differ.
// Costs are not compared, since they vary with the order of a map's keys.
func (e *Evaluation) checked(expression *Expression, quick outcome) outcome {
	plain := e.aside().evaluate(expression)
	if e.ctx.Err() != nil || costTooMuch(plain) || costTooMuch(quick) {
		return quick // there is nothing to compare
	}
	matched := verdict(plain) == verdict(quick)
	expression.selfCheck.Record(expression.doc.Object().GetName()+" "+expression.field, e.request.UID, matched)
	if matched {
		return quick
	}
	return plain
}

// verdict leaves out an error's text, since which of several is met first may differ.
func verdict(result outcome) [3]bool {
	return [3]bool{result.value == types.True, result.value == types.False, result.err != nil}
}

func costTooMuch(result outcome) bool {
	return errors.As(result.err, new(interpreter.EvalCancelledError))
}

type sharedKey struct{}

// shared evaluates a variable, unless another policy has done so for this request.
func (e *Evaluation) shared(variable *Expression) outcome {
	_, replaced := e.bindings[admissioncel.ObjectVarName]
	if replaced || !e.shortcutsOf(variable).sharable {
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
