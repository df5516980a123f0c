package admission

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/document/clip"
	kubeobject "postern.dev/postern/internal/kube/object"
	"postern.dev/postern/policies"
)

// maxValueBytes is where a value in an explanation is cut. It may be the whole object.
const maxValueBytes = 400

// shown cuts long values. If the policy saw a Secret it drops them all, since masking would miss a part of a value or its hash.
func (e Explanation) shown(before, after *policies.Request) Explanation {
	var combined []map[string]any
	for _, file := range before.Combined {
		if kubeobject.IsSecret(file.Contents) {
			combined = append(combined, file.Contents)
		}
	}
	secret := isSecret(before) || len(combined) > 0 || slices.ContainsFunc(e.policy.Inventory, func(need policies.Need) bool {
		return slices.Contains(need, schema.GroupVersionKind{Version: "v1", Kind: "Secret"})
	})
	e.Expressions = shownExpressions(e.Expressions, secret)
	if !secret {
		return e
	}

	e.Withheld = len(e.Expressions)+len(e.Printed)+len(e.Trace) > 0
	e.Printed, e.Trace = nil, nil
	e.Patch = (&Decision{Kind: "Secret", Patch: e.Patch}).masked().Patch
	redact := redactor(before, after)
	if len(combined) > 0 {
		redact = kubeobject.Redactor(combined...)
	}
	e.Error = redact(e.Error)
	for i := range e.Findings {
		finding := &e.Findings[i]
		finding.Message, finding.Field = redact(finding.Message), redact(finding.Field)
	}
	return e
}

func shownExpressions(expressions []policies.Expression, secret bool) []policies.Expression {
	for i := range expressions {
		expression := &expressions[i]
		expression.Because = shownExpressions(expression.Because, secret)
		if secret {
			expression.Values = nil
			expression.Result, _, _ = strings.Cut(expression.Result, ":") // an error may quote a value
		}
		if secret && !slices.Contains([]string{"true", "false", "undefined", "error", "evaluated"}, expression.Result) {
			expression.Result = "evaluated"
		}
		for j, seen := range expression.Values {
			expression.Values[j].Value = clip.Bytes(seen.Value, maxValueBytes)
		}
	}
	return expressions
}
