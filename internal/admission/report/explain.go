package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/plan"
	"postern.dev/postern/policies"
)

// ExplanationLines writes explanations as indented text. Policies that missed in one field, with no more to say, share a line.
func ExplanationLines(explanations []admission.Explanation) []string {
	var out outline
	var misses []string
	missedBy := map[string][]string{}
	for _, e := range explanations {
		if e.Outcome != admission.Unmatched || len(e.Expressions) > 0 {
			out.explanation(e)
			continue
		}
		miss := fmt.Sprintf("did not match%s (%s)", generatedText(e), e.Miss)
		if missedBy[miss] == nil {
			misses = append(misses, miss)
		}
		if !slices.Contains(missedBy[miss], e.Policy) {
			missedBy[miss] = append(missedBy[miss], e.Policy)
		}
	}
	for _, miss := range misses {
		out.add(0, "%s: %s", miss, strings.Join(missedBy[miss], ", "))
	}
	return out
}

func generatedText(e admission.Explanation) string {
	if e.Generated == "" {
		return ""
	}
	return " its " + e.Generated
}

type outline []string

func (o *outline) add(depth int, format string, args ...any) {
	*o = append(*o, strings.Repeat("  ", depth)+oneLine(fmt.Sprintf(format, args...)))
}

func (o *outline) explanation(e admission.Explanation) {
	switch {
	case e.Outcome == admission.Unmatched:
		o.add(0, "[%s] did not match%s (%s)", e.Policy, generatedText(e), e.Miss)
	case e.Outcome == admission.Passed && e.Phase == policies.Mutate:
		o.add(0, "[%s] left%s unchanged", e.Policy, cmp.Or(generatedText(e), " it"))
	case e.Outcome == admission.Failed && e.Generated != "":
		o.add(0, "[%s] failed on%s", e.Policy, generatedText(e))
	default:
		o.add(0, "[%s] %s%s", e.Policy, e.Outcome, generatedText(e))
	}

	for _, excuse := range e.Excused {
		o.add(1, "%s", strings.TrimSuffix("exception "+excuse.Exception+": "+excuse.Reason, ": "))
	}
	for _, finding := range e.Findings {
		o.add(1, "%s: %s", finding.Action, finding.Message)
	}
	if e.Error != "" && len(e.Findings) == 0 {
		o.add(1, "ignored error: %s", e.Error)
	}
	for _, operation := range e.Patch {
		o.add(1, "%s %s %s", operation.Op, operation.Path, operation.Value)
	}
	o.expressions(1, e.Expressions)
	if e.Omitted > 0 {
		o.add(1, "and %d more", e.Omitted)
	}
	if e.Withheld {
		o.add(1, "(values are withheld, since the policy saw a Secret)")
	}
	for _, line := range e.Printed {
		o.add(1, "print: %s", line)
	}
	for _, line := range e.Trace {
		o.add(1, "trace: %s", line)
	}
}

func (o *outline) expressions(depth int, expressions []policies.Expression) {
	for _, expression := range expressions {
		at := ""
		if expression.File != "" {
			at = "  (" + plan.Origin{File: expression.File, Line: expression.Line}.String() + ")"
		}
		o.add(depth, "%s: %s%s", expression.Result, expression.Text, at)
		for _, seen := range expression.Values {
			o.add(depth+1, "%s = %s", seen.Name, seen.Value)
		}
		o.expressions(depth+1, expression.Because)
	}
}

// explanationText is empty unless the object was explained.
func explanationText(object Object) string {
	lines := ExplanationLines(object.Explanations)
	if len(lines) == 0 {
		return ""
	}
	return located(object.File, object.Line, "explain: "+object.String()) + "\n  " + strings.Join(lines, "\n  ") + "\n"
}
