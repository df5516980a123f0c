package cel

import (
	"testing"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	admissionv1 "k8s.io/api/admissionregistration/v1"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/policies"
)

func TestPoliciesShareAProgramAndKeepTheirOwnVariables(t *testing.T) {
	t.Parallel()
	settings := policies.Settings{CompileCache: new(policies.CompileCache)}
	one := newCompiler(t, Admission, settings, "1").Expression("", "variables.v0 + 1")
	two := newCompiler(t, Admission, settings, "2", "'unread'").Expression("", "variables.v0 + 1")
	if one.program != two.program {
		t.Error("equal expressions were compiled twice")
	}
	for expression, want := range map[*Expression]types.Int{one: 2, two: 3} {
		if got := must.Get(NewEvaluation(t.Context(), requestFor(t, "{}"), nil).Eval(expression))(t); got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	}

	settings.NoShortcuts = true
	if newCompiler(t, Admission, settings, "1").Expression("", one.Text).program == one.program {
		t.Error("a program was shared with shortcuts off")
	}
}

func TestAnExpressionThatCompiledInOnePolicyIsStillRefusedInAnother(t *testing.T) {
	t.Parallel()
	settings := policies.Settings{CompileCache: new(policies.CompileCache)}
	const sum, whole, patch = "variables.v0 + 1 == params", "dyn(variables) != null", "Object{}"
	c := newCompiler(t, WithParams, settings, "1")
	c.Expression("", sum)
	c.Expression("", whole)
	c.Mutations("", []admissionv1.Mutation{
		{PatchType: admissionv1.PatchTypeApplyConfiguration, ApplyConfiguration: &admissionv1.ApplyConfiguration{Expression: patch}},
	})
	must.Succeed(t, c.Err())

	for without, expression := range map[string]*Expression{
		"params":               newCompiler(t, Admission, settings, "1").Expression("", sum),
		"a number":             newCompiler(t, WithParams, settings, "'text'").Expression("", sum),
		"variables":            newCompiler(t, WithParams, settings).Expression("", whole),
		"the types of patches": newCompiler(t, WithParams, settings, "1").Expression("", patch),
		"the right result":     newCompiler(t, WithParams, settings, "1").Expression("", sum, celgo.StringType),
	} {
		if expression != nil {
			t.Errorf("%s compiled without %s", expression.Text, without)
		}
	}
}
