package rego

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/policies"
)

// A layout lists the members that an object can have. A nil layout allows any.
type layout map[string]layout

func requestLayout(more ...string) layout {
	kind := layout{"group": nil, "version": nil, "kind": nil}
	resource := layout{"group": nil, "version": nil, "resource": nil}
	request := layout{
		"kind": kind, "requestKind": kind, "resource": resource, "requestResource": resource,
		"userInfo": {"username": nil, "uid": nil, "groups": nil, "extra": nil},
	}
	free := []string{"uid", "subResource", "requestSubResource", "name", "namespace", "operation", "object", "oldObject", "dryRun", "options"}
	for _, name := range append(free, more...) {
		request[name] = nil
	}
	return request
}

var (
	reviewLayout   = layout{"apiVersion": nil, "kind": nil, "request": requestLayout()}
	templateLayout = layout{"parameters": nil, "review": requestLayout("namespaceObject")}
)

// deadEnds names what keeps a policy's rules from ever firing.
func deadEnds(policy *policies.Policy, programs []*Program) policies.Notices {
	var notices policies.Notices
	for _, p := range programs {
		if p.conftest {
			notices = append(notices, p.conftestOnly(policy.Name)...)
			continue
		}
		notices = append(notices, p.UnknownPaths()...)
		notices = append(notices, p.unrequestedOperations(policy)...)
	}
	return notices
}

// UnknownPaths warns of each path into the input that no review has, and of each value that none has there.
func (p *Program) UnknownPaths() policies.Notices {
	root := reviewLayout
	if p.isTemplate() {
		root = templateLayout
	}
	notices := p.falseComparisons()
	for _, path := range p.inputPaths() {
		known := root
		for i := 0; i < len(path) && known != nil; i++ {
			inner, exists := known[path[i]]
			if !exists {
				notices = append(notices, p.unknownPath(path[:i+1], known))
			}
			known = inner
		}
	}
	return notices.Sorted()
}

// unknownPath is for a path whose last segment is not among its siblings.
func (p *Program) unknownPath(path []string, siblings layout) policies.Notice {
	name := path[len(path)-1]
	message := fmt.Sprintf("input.%s is in no review, so it is always undefined", strings.Join(path, "."))
	switch meant := nearMiss(name, slices.Sorted(maps.Keys(siblings))...); {
	case meant != "":
		message += fmt.Sprintf("; did you mean %s?", meant)
	case len(path) > 1:
	case p.isTemplate():
		message += "; a template has the request in input.review"
	default:
		message += "; the request is in input.request"
	}
	at := p.locate(func(text string) bool { return text == name })
	return warningAt(lineOrElse(at, p.reach.Rules[0].Location), message)
}

// unrequestedOperations warns of a rule for an operation that the policy's webhook rules do not ask for.
func (p *Program) unrequestedOperations(policy *policies.Policy) policies.Notices {
	readsOperation := slices.ContainsFunc(p.inputPaths(), func(path []string) bool {
		return slices.Equal(path, []string{"request", "operation"})
	})
	if !readsOperation {
		return nil
	}
	var notices policies.Notices
	for operation, remedy := range map[string]string{
		match.Delete:  "list DELETE under custom.match.operations",
		match.Connect: "list a subresource such as exec under custom.match.subresources",
	} {
		requested := slices.ContainsFunc(policy.Rules.WithDefaults(), func(rule match.Rule) bool {
			return slices.Contains(rule.Operations, operation) || slices.Contains(rule.Operations, match.Any)
		})
		if at := p.testsFor(operation); at != nil && !requested {
			message := fmt.Sprintf("%s has a rule for %s, which its match does not ask for: %s in its METADATA", policy.Name, operation, remedy)
			notices = append(notices, warningAt(at, message))
		}
	}
	return notices
}

// testsFor finds where a rule needs something to equal a string. What is under not or != does not count.
func (p *Program) testsFor(text string) (at *ast.Location) {
	seen := map[*ast.Rule]bool{}
	var visit func(ref ast.Ref)
	visit = func(ref ast.Ref) {
		for _, rule := range p.compiler.GetRulesDynamicWithOpts(ref, ast.RulesOptions{}) {
			if seen[rule] {
				continue
			}
			seen[rule] = true
			ast.NewGenericVisitor(func(node any) bool {
				switch node := node.(type) {
				case *ast.Expr:
					return isNegative(node)
				case ast.Ref:
					if node.HasPrefix(ast.DefaultRootRef) {
						visit(node)
					}
				case *ast.Term:
					if at == nil && node.Value.Compare(ast.String(text)) == 0 {
						at = lineOrElse(node.Location, rule.Location)
					}
				}
				return false
			}).Walk(rule)
		}
	}
	for _, ref := range p.refs() {
		visit(ref)
	}
	return at
}

func isNegative(expr *ast.Expr) bool {
	_, isNot := expr.Terms.(*ast.Not)
	return expr.Negated || isNot || expr.Operator().Equal(ast.NotEqual.Ref())
}

// conftestOnly names what a policy expects of conftest, and Postern does not give.
func (p *Program) conftestOnly(policy string) policies.Notices {
	var notices policies.Notices
	for _, ref := range p.reach.Data {
		if constantAt(ref, 1) == "conftest" && !p.supplies(ref[:2]) {
			at := lineOrElse(ref[1].Location, p.reach.Rules[0].Location)
			notices = append(notices, unenforcedAt(at, policy+" reads data.conftest, and Postern tells a policy no file's name"))
		}
	}
	const combine = " goes through its input as for conftest --combine, and only check --combine gives it more than one object"
	switch each := p.reads.Each(); {
	case p.combined:
	case p.isCombined():
		notices = append(notices, unenforcedAt(p.reach.Rules[0].Location, policy+combine))
	case each != nil && each.Each() != nil && each.Each().Reaches("kind"):
		notices = append(notices, warningAt(p.reach.Rules[0].Location, policy+combine))
	}
	return notices
}
