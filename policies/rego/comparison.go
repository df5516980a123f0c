package rego

import (
	"fmt"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/policies"
)

// falseComparisons warns where a member of the request, written out in full, must equal a string that it never is.
func (p *Program) falseComparisons() (notices policies.Notices) {
	request := ast.InputRootRef.Append(ast.StringTerm("request"))
	if p.isTemplate() {
		request = ast.InputRootRef.Append(ast.StringTerm("review"))
	}
	for _, rule := range p.reach.Rules {
		ast.WalkExprs(rule, func(expr *ast.Expr) bool {
			ref, text := comparedWithString(expr)
			if len(ref) != len(request)+1 || !ref.HasPrefix(request) {
				return false
			}
			if why := whyNever(constantAt(ref, len(request)), text); why != "" {
				notices = append(notices, warningAt(lineOrElse(expr.Location, rule.Location), fmt.Sprintf("%s is never %q: %s", ref, text, why)))
			}
			return false
		})
	}
	return notices
}

// comparedWithString gives the sides of an equality between a reference and a string, in either order, or else nothing.
func comparedWithString(expr *ast.Expr) (ast.Ref, string) {
	if !expr.IsEquality() {
		return nil, ""
	}
	for side := range 2 {
		ref, isRef := expr.Operand(side).Value.(ast.Ref)
		text, isString := expr.Operand(1 - side).Value.(ast.String)
		if isRef && isString {
			return ref, string(text)
		}
	}
	return nil, ""
}

// whyNever returns "" if a request's member can be that text. An audit's request has an empty operation.
func whyNever(member, text string) string {
	operations := []string{"", match.Create, match.Update, match.Delete, match.Connect}
	switch {
	case member == "operation" && !slices.Contains(operations, text):
		return "it is CREATE, UPDATE, DELETE or CONNECT"
	case requestLayout()[member] != nil:
		return "it is an object, so compare one of its members"
	}
	return ""
}
