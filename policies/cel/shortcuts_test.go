package cel

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/ext"
	admissionv1 "k8s.io/api/admissionregistration/v1"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/policies"
)

var withBind = WithParams.Extend(func() []celgo.EnvOption { return []celgo.EnvOption{ext.Bindings()} })

func newCompiler(t *testing.T, environment *Environment, settings policies.Settings, variables ...string) *Compiler {
	t.Helper()
	doc := must.Get(document.Objects("p.yaml", []byte("{apiVersion: v1, kind: Policy, metadata: {name: p}}")))(t)[0]
	c := environment.Compiler(doc).TakeShortcuts(settings)
	for i, text := range variables {
		c.Variables("variables", []admissionv1.Variable{{Name: fmt.Sprint("v", i), Expression: text}})
	}
	return c
}

func requestFor(t *testing.T, object string) *policies.Request {
	t.Helper()
	return must.Get(policies.ParseReview([]byte(`{"request": {"object": ` + object + `}}`)))(t)
}

func memoSize(expression *Expression) int {
	if expression.memo == nil || expression.memo.entries == nil {
		return 0
	}
	return expression.memo.entries.Len()
}

func TestTheMemoTellsApartWhatAConditionReadsAndNothingElse(t *testing.T) {
	t.Parallel()
	// The first two objects of each case differ only in what is not read.
	for condition, objects := range map[string][3]string{
		"object.kind != 'Job' || object.a == 1": {`{"kind": "Pod", "b": 1}`, `{"kind": "Pod", "b": 2}`, `{"kind": "Job", "a": 1}`},
		"has(object.a)":                         {`{"a": "x"}`, `{"a": "y"}`, `{}`},
		"object.a != null":                      {`{"a": {"b": 1}}`, `{"a": {"c": 2}}`, `{"a": {}}`},
		"object.a.all(key, key != 'x')":         {`{"a": {"b": 1}}`, `{"a": {"b": 2}}`, `{"a": {"x": 1}}`},
		"'b' in object.a":                       {`{"a": {"b": 1}}`, `{"a": {"b": 2}}`, `{"a": ["b"]}`},
		"dyn(object.a + 'x') != null":           {`{"a": "x", "b": 1}`, `{"a": "x", "b": 2}`, `{"a": "a text that costs more"}`},
		"object.a[object.b].c == 1": {`{"a": {"k": {"c": 1}}, "b": "k"}`, `{"a": {"k": {"c": 1, "d": 1}}, "b": "k"}`,
			`{"a": {"k": {"c": 2}}, "b": "k"}`},
		"size(object.a) == 1":                    {`{"a": [1]}`, `{"a": [2]}`, `{"a": [1, 2]}`},
		"object.?a.b.orValue(0) == 1":            {`{"a": {"b": 1, "c": 1}}`, `{"a": {"b": 1, "c": 2}}`, `{"a": {"b": 2}}`},
		"variables.v0.all(c, c.b == 1)":          {`{"a": [{"b": 1, "c": 1}]}`, `{"a": [{"b": 1, "c": 2}]}`, `{"a": [{"b": 2}]}`},
		"object.a.filter(c, has(c.b)).size()==1": {`{"a": [{"b": 1, "c": 1}]}`, `{"a": [{"b": 2, "c": 2}]}`, `{"a": [{"c": 1}]}`},
	} {
		c := newCompiler(t, WithParams, policies.Settings{}, "object.a + (has(object.b) ? object.b : [])")
		expression := c.Expression("", condition)
		must.Succeed(t, c.Err())
		for i, want := range []int{1, 1, 2} {
			must.Get(NewEvaluation(t.Context(), requestFor(t, objects[i]), nil).Eval(expression))(t)
			if got := memoSize(expression); got != want {
				t.Errorf("%s: after %s the memo has %d results, want %d", condition, objects[i], got, want)
			}
		}
	}
}

func TestTheMemoKeepsNoResultThatCouldDifferNextTime(t *testing.T) {
	t.Parallel()
	chance := celgo.Overload("chance", nil, celgo.BoolType, celgo.FunctionBinding(func(...ref.Val) ref.Val { return types.True }))
	environment := WithParams.Extend(func() []celgo.EnvOption { return []celgo.EnvOption{celgo.Function("chance", chance)} })
	for _, condition := range []string{
		"chance()",
		"variables.v0",
		"namespaceObject == null",
		"true || authorizer.path('/').check('get').allowed()",
		"size(dyn(variables)) == 2",
		"object.a.map(key, key)[0] == 'b'",
		"variables.v1[0] == 'b'",
		"{'b': 1, 'c': 1}.map(key, key)[0] == 'b'",
		"object.missing == 1",
		"object.large == ''",
	} {
		c := newCompiler(t, environment, policies.Settings{}, "chance()", "object.a.filter(key, true)")
		expression := c.Expression("", condition)
		must.Succeed(t, c.Err())
		request := requestFor(t, `{"a": {"b": 1, "c": 1}, "large": "`+strings.Repeat("x", 20_000)+`"}`)
		_, _ = NewEvaluation(t.Context(), request, nil).Eval(expression) // one of them fails
		if memoSize(expression) > 0 {
			t.Errorf("the memo kept the result of %s", condition)
		}
	}
}

func TestPoliciesShareAVariableOnlyIfItIsTheSameForBoth(t *testing.T) {
	t.Parallel()
	for variable, own := range map[string]func(n int64) Bindings{
		"variables.v0 + object.zero": func(int64) Bindings { return nil },
		"params + object.zero":       func(n int64) Bindings { return Bindings{"params": n} },
		"object.zero":                func(n int64) Bindings { return Bindings{"object": map[string]any{"zero": n}} },
	} {
		request := requestFor(t, `{"zero": 0}`)
		for n := range int64(2) {
			expression := newCompiler(t, WithParams, policies.Settings{}, fmt.Sprint(n), variable).Expression("", "variables.v1")
			if got := must.Get(NewEvaluation(t.Context(), request, own(n)).Eval(expression))(t); got != types.Int(n) {
				t.Errorf("%s is %v in policy %d", variable, got, n)
			}
		}
	}
}

func TestEachNameOfASharedVariableIsPaidFor(t *testing.T) {
	t.Parallel()
	var spent []uint64
	for _, settings := range []policies.Settings{{}, {NoShortcuts: true}} {
		sum := newCompiler(t, WithParams, settings, "object.a", "object.a").Expression("", "variables.v0 + variables.v1")
		e := NewEvaluation(t.Context(), requestFor(t, `{"a": 1}`), nil)
		must.Get(e.Eval(sum))(t)
		spent = append(spent, e.spent)
	}
	if spent[0] != spent[1] {
		t.Errorf("the cost is %d, and with no shortcuts %d", spent[0], spent[1])
	}
}

// In these CEL appends to the empty list that x names, so what is read of x is read of object.b.
func TestAListThatCELEditsInPlaceIsNeitherRememberedNorShared(t *testing.T) {
	t.Parallel()
	for _, condition := range []string{
		"cel.bind(x, object.a, size(x + object.b) < 9 && x.all(c, c.safe))",
		"object.?a.optMap(x, size(x + object.b) < 9 && x.all(c, c.safe)).value()",
		"size(variables.v0.list + object.b) < 9 && variables.v0.list.all(c, c.safe)",
	} {
		c := newCompiler(t, withBind, policies.Settings{}, "object.?a.optMap(x, {'list': x}).value()")
		expression, another := c.Expression("", condition), c.Expression("", "size(variables.v0.list)")
		must.Succeed(t, c.Err())
		for _, safe := range []types.Bool{true, false} {
			request := requestFor(t, fmt.Sprintf(`{"a": [], "b": [{"safe": %t}]}`, safe))
			if got := must.Get(NewEvaluation(t.Context(), request, nil).Eval(expression))(t); got != safe {
				t.Errorf("%s is %v, want %v", condition, got, safe)
			}
			if got := must.Get(NewEvaluation(t.Context(), request, nil).Eval(another))(t); got != types.IntZero {
				t.Errorf("after %s, another evaluation finds %v items in an empty list", condition, got)
			}
		}
	}
}

func TestAnAuthorizersFailureReachesOnlyTheExpressionsThatAsked(t *testing.T) {
	t.Parallel()
	for _, settings := range []policies.Settings{{}, {NoShortcuts: true}} {
		c := newCompiler(t, WithParams, settings, "authorizer.path('/').check('get').allowed()", "object.a == 1")
		asks, other := c.Expression("", "variables.v0 || variables.v1"), c.Expression("", "variables.v1")
		must.Succeed(t, c.Err())
		e := NewEvaluation(t.Context(), requestFor(t, `{"a": 1}`), nil)
		if _, err := e.Eval(asks); !errors.Is(err, policies.ErrNoCluster) {
			t.Errorf("the expression that asked gave the error %v", err)
		}
		if value, err := e.Eval(other); value != types.True {
			t.Errorf("the one that did not gave %v and the error %v", value, err)
		}
	}
}

func TestAVariableThatReadsItselfFails(t *testing.T) {
	t.Parallel()
	c := newCompiler(t, WithParams, policies.Settings{}, "dyn(variables).v1", "variables.v0")
	condition := c.Expression("", "variables.v1 == 1")
	must.Succeed(t, c.Err())
	if _, err := NewEvaluation(t.Context(), requestFor(t, "{}"), nil).Eval(condition); !errors.Is(err, errReadsItself) {
		t.Errorf("got the error %v", err)
	}
}

func TestAnInterruptionThatAConditionHidesIsNotKept(t *testing.T) {
	t.Parallel()
	c := newCompiler(t, WithParams, policies.Settings{}, "lists.range(500).all(i, i >= 0) || object.a")
	condition, request := c.Expression("", "variables.v0"), requestFor(t, `{"a": true}`)
	must.Succeed(t, c.Err())
	ended, cancel := context.WithCancel(t.Context())
	cancel()

	interrupted, finished := NewEvaluation(ended, request, nil), NewEvaluation(t.Context(), request, nil)
	must.Get(interrupted.Eval(condition))(t)
	must.Get(finished.Eval(condition))(t)
	if finished.spent <= interrupted.spent {
		t.Errorf("the whole loop cost %d, and the interrupted one %d", finished.spent, interrupted.spent)
	}
}

func TestRememberedResultsUseUpTheBudget(t *testing.T) {
	t.Parallel()
	c := newCompiler(t, WithParams, policies.Settings{}, "object.a.contains(object.a)")
	conditions := []*Expression{c.Expression("", "variables.v0"), c.Expression("", "variables.v0 == true")}
	for range 2 {
		conditions = append(conditions, c.Expression("", "object.a.contains(object.a)"))
	}
	must.Succeed(t, c.Err())

	// Each search costs 900,000, and match conditions may cost 2,500,000.
	request := requestFor(t, `{"a": "`+strings.Repeat("x", 9490)+`"}`)
	for range 2 {
		must.Get(NewEvaluation(t.Context(), request, nil).Matches(conditions[:3]))(t)
		if _, err := NewEvaluation(t.Context(), request, nil).Matches(conditions); !errors.Is(err, ErrOutOfBudget) {
			t.Errorf("three searches gave %v", err)
		}
	}
	if memoSize(conditions[3]) != 1 {
		t.Error("the last search was not remembered")
	}
}

func TestAMismatchGetsThePlainResultAndEndsTheShortcuts(t *testing.T) {
	t.Parallel()
	var reports []bool
	check := &policies.SelfCheck{OneIn: 1, Report: func(_, _ string, matched bool) { reports = append(reports, matched) }}
	condition := newCompiler(t, WithParams, policies.Settings{SelfCheck: check}).Expression("", "object.a == 1")
	for range 3 {
		if value := must.Get(NewEvaluation(t.Context(), requestFor(t, `{"a": 1}`), nil).Eval(condition))(t); value != types.True {
			t.Errorf("after the checks %v, the result is %v", reports, value)
		}
		entries := condition.memo.entries
		entries.Add(entries.Keys()[0], []outcome{{value: types.False}})
	}
	if fmt.Sprint(reports) != "[true false]" {
		t.Errorf("the checks were %v, want a match, a mismatch and no more", reports)
	}
}

func TestVariablesThatDoubleWhatIsReadAreAnalysedQuickly(t *testing.T) {
	t.Parallel()
	variables := []string{"object"}
	for i := range 60 {
		variables = append(variables, fmt.Sprintf("true ? variables.v%d.a : variables.v%[1]d.b", i))
	}
	condition := newCompiler(t, WithParams, policies.Settings{}, variables...).Expression("", "has(variables.v60.a)")
	if readsOf(condition) != nil {
		t.Error("a condition that reads 2^60 fields has keys")
	}
}
