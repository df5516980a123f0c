package cel

import (
	"fmt"
	"testing"

	celgo "github.com/google/cel-go/cel"
	admissionv1 "k8s.io/api/admissionregistration/v1"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/policies"
)

func TestShortcutsChangeNoValueAndNoCost(t *testing.T) {
	doc := must.Get(document.Objects("p.yaml", []byte("{apiVersion: v1, kind: Policy, metadata: {name: p}}")))(t)[0]
	variables := []admissionv1.Variable{
		{Name: "size", Expression: "object.kind == 'Pod' ? object.spec.size : 0"},
		{Name: "over", Expression: "object.spec.size > params"},
	}
	conditions := []string{
		"object.kind != 'Job' || object.spec.size > 1",
		"['Job', 'CronJob'].all(kind, object.kind != kind) || has(object.spec)",
		"object.spec.size > 1 || object.kind == 'Pod'",
		"object.kind == 'Pod' && !has(object.spec)",
		"object.kind == 'Pod' && object.?spec.hasValue()",
		"object.kind == 'Pod' && size(object) == 3",
		"object.kind == 'Pod' && has(object.kind)",
		"object.kind == 'Pod' && params == 1",
		"[{'kind': 'Job'}].all(object, object.kind == 'Job')",
		"object.kind == 'Job' || variables.size > 1",
		"variables.size > 1 && variables.over",
	}
	// Any extension turns the shortcuts off.
	compilers := []*Compiler{WithParams.Compiler(doc), WithParams.Extend(func() []celgo.EnvOption { return nil }).Compiler(doc)}
	var quick, plain []*Expression
	for _, c := range compilers {
		c.Variables("variables", variables)
	}
	for _, text := range conditions {
		quick, plain = append(quick, compilers[0].Expression("", text)), append(plain, compilers[1].Expression("", text))
	}
	must.Succeed(t, compilers[0].Err())

	settled := 0
	for _, object := range []string{
		`{"kind": "Pod", "spec": {"size": 2}}`, `{"kind": "Pod", "spec": {"size": 1}}`, `{"kind": "Pod"}`,
		`{"kind": "Job", "spec": {"size": 2}}`, `{"kind": "Job", "spec": {"size": 1}}`, `{}`, `null`,
	} {
		request := must.Get(policies.ParseReview([]byte(`{"request": {"object": ` + object + `}}`)))(t)
		for params := range 3 {
			describe := func(expression *Expression) string {
				e := NewEvaluation(t.Context(), request, Bindings{"params": params})
				if e.settledByKind(expression) != nil {
					settled++
				}
				value, err := e.Eval(expression)
				return fmt.Sprint(value, err, e.spent)
			}
			for i, text := range conditions {
				if got, want := describe(quick[i]), describe(plain[i]); got != want {
					t.Errorf("%s on %s: got %s, want %s", text, object, got, want)
				}
			}
		}
	}
	if settled == 0 {
		t.Error("no condition was settled by its kind")
	}
}
