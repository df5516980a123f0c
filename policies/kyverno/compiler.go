package kyverno

import (
	"regexp"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/policies/cel"
)

// A compiler compiles a rule's expressions, after rewriting them for a template.
type compiler struct {
	*cel.Compiler
	rewrite func(string) string
}

func (c compiler) conditions(field string, list []admissionv1.MatchCondition) []*cel.Expression {
	list = slices.Clone(list)
	for i := range list {
		list[i].Expression = c.rewrite(list[i].Expression)
	}
	return c.Conditions(field, list)
}

func (c compiler) variables(field string, list []admissionv1.Variable) {
	list = slices.Clone(list)
	for i := range list {
		list[i].Expression = c.rewrite(list[i].Expression)
	}
	c.Variables(field, list)
}

func (c compiler) annotations(field string, list []admissionv1.AuditAnnotation) []cel.AuditAnnotation {
	list = slices.Clone(list)
	for i := range list {
		list[i].ValueExpression = c.rewrite(list[i].ValueExpression)
	}
	return c.AuditAnnotations(field, list)
}

// rewritten rewrites messages too, as Kyverno does.
func (c compiler) rewritten(list []admissionv1.Validation) []admissionv1.Validation {
	list = slices.Clone(list)
	for i, v := range list {
		list[i].Expression, list[i].MessageExpression = c.rewrite(v.Expression), c.rewrite(v.MessageExpression)
		list[i].Message = c.rewrite(v.Message)
	}
	return list
}

// unsupportedCall finds the calls that are not declared, since they would reach out of the cluster or write to it.
var unsupportedCall = regexp.MustCompile(`(?:^|[^\w.])((?:http|globalContext)\s*\.\s*(?:Get|Post|Client)|resource\s*\.\s*Post)\s*\(`)

// accept finishes compiling what a document states, and notes in the program what that reads from the cluster.
// It is false with no error if the document uses something that Postern refuses by name.
func (l *loader) accept(doc document.Document, c *cel.Compiler, program *Program) (bool, error) {
	if err := c.Err(); err != nil {
		call := findText(doc.Object().Object["spec"], unsupportedCall)
		if call == "" {
			return false, err
		}
		l.refuse(doc, "it calls "+call+", which Postern does not have", "spec")
		return false, nil
	}
	if err := l.declareReads(c.Expressions(), program); err != nil {
		l.refuse(doc, err.Error(), "spec")
		return false, nil
	}
	c.Describe(program.policy)
	return true, nil
}

// findText gives the pattern's first group in any text of a JSON value, the least of them if there are several.
func findText(value any, pattern *regexp.Regexp) string {
	var found []string
	switch typed := value.(type) {
	case string:
		if groups := pattern.FindStringSubmatch(typed); groups != nil {
			return groups[1]
		}
	case []any:
		for _, member := range typed {
			found = append(found, findText(member, pattern))
		}
	case map[string]any:
		for _, member := range typed {
			found = append(found, findText(member, pattern))
		}
	}
	found = slices.DeleteFunc(found, func(text string) bool { return text == "" })
	if len(found) == 0 {
		return ""
	}
	return slices.Min(found)
}
