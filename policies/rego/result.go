package rego

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/open-policy-agent/opa/v1/ast"

	"postern.dev/postern/policies"
)

// An outcome is the decoded value of a program's rules. The memo shares it between requests, so it must not be edited.
type outcome struct {
	findings []policies.Finding
	patch    patch
}

func isEmpty(value ast.Value) bool {
	switch value := value.(type) {
	case nil:
		return true
	case ast.Set:
		return value.Len() == 0
	case *ast.Array:
		return value.Len() == 0
	}
	return false
}

func hasValue(value ast.Value) bool { return !isEmpty(value) }

// add decodes the value of one rule, which is nil if the rule is undefined.
func (o *outcome) add(rule string, value ast.Value) (err error) {
	var findings []policies.Finding
	switch {
	case isEmpty(value):
	case rule == patchRule:
		o.patch, err = decodePatch(value)
	case rule == violationRule:
		findings, err = decodeTemplateViolations(value)
	default:
		findings, err = decodeViolations(value)
	}
	for _, finding := range findings {
		finding.Action, finding.Code = policies.Deny, http.StatusForbidden
		if rule == warnRule {
			finding.Action = policies.Warn
		}
		o.findings = append(o.findings, finding)
	}
	return err
}

// members lists a set in OPA's order, and an array in its own.
func members(value ast.Value) ([]*ast.Term, bool) {
	var terms []*ast.Term
	switch value := value.(type) {
	case ast.Set:
		return value.Slice(), true
	case *ast.Array:
		value.Foreach(func(term *ast.Term) { terms = append(terms, term) })
		return terms, true
	}
	return nil, false
}

// decodeViolations also takes the shapes that a rule has when contains is left out,
// since refusing to see them would let the object in.
func decodeViolations(value ast.Value) ([]policies.Finding, error) {
	terms, isList := members(value)
	switch value := value.(type) {
	case ast.Boolean:
		if value {
			return []policies.Finding{{Message: "the policy's condition holds"}}, nil
		}
	case ast.Object:
		if member(value, "msg") == nil {
			terms = value.Keys()
			break
		}
		terms = []*ast.Term{ast.NewTerm(value)}
	default:
		if !isList {
			terms = []*ast.Term{ast.NewTerm(value)}
		}
	}
	violations := make([]policies.Finding, len(terms))
	for i, term := range terms {
		switch item := term.Value.(type) {
		case ast.String:
			violations[i].Message = string(item)
		case ast.Object:
			message, ok := member(item, "msg").(ast.String)
			if !ok {
				return nil, errors.New("an object needs a string under msg")
			}
			field, _ := member(item, "field").(ast.String)
			violations[i] = policies.Finding{Message: string(message), Field: string(field)}
		default:
			return nil, fmt.Errorf("expected a string, or an object with msg, not %s", ast.ValueName(item))
		}
	}
	return violations, nil
}

// decodeTemplateViolations counts as Gatekeeper does: once for each msg and details, and not at all without a msg.
func decodeTemplateViolations(value ast.Value) ([]policies.Finding, error) {
	terms, ok := members(value)
	if !ok {
		return nil, fmt.Errorf("expected a set, not %s", ast.ValueName(value))
	}
	var violations []policies.Finding
	seen := ast.NewSet()
	for _, term := range terms {
		item, ok := term.Value.(ast.Object)
		if !ok || member(item, "msg") == nil {
			continue
		}
		message, ok := member(item, "msg").(ast.String)
		if !ok {
			return nil, errors.New("msg is not a string")
		}
		details := item.Get(ast.InternedTerm("details"))
		if details == nil {
			details = ast.InternedEmptyObject
		}
		if identity := ast.ArrayTerm(ast.NewTerm(message), details); !seen.Contains(identity) {
			seen.Add(identity)
			violations = append(violations, policies.Finding{Message: string(message)})
		}
	}
	return violations, nil
}

func member(object ast.Object, name string) ast.Value {
	if term := object.Get(ast.InternedTerm(name)); term != nil {
		return term.Value
	}
	return nil
}
