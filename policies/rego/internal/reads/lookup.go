package reads

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
)

// For a reference such as tiers["dev"], OPA does not build the set and then look in it. It binds the variables in the rule's head
// to the key, and then runs the body. A step that would have bound one of them compares it instead. That gives the same members,
// but for two cases: the step may be a call, see [bindsOutput], or it may decide whether a body that cannot succeed meets an error.

// noteLookups records which of the rules get a key from the reference.
func (a *analysis) noteLookups(s *scope, ref ast.Ref, rules []*ast.Rule) {
	for _, rule := range rules {
		for _, key := range keysFor(ref, rule) {
			if name, isVariable := key.Value.(ast.Var); isVariable && s.isPattern(key) && !s.given.Contains(name) {
				continue // this goes through all members
			}
			s.useBound(key.Vars())
			if !a.lookedUp[rule] {
				a.lookedUp[rule] = true
				delete(a.documents, rules[0]) // it was followed with nothing given
			}
		}
	}
}

// keysFor gives the parts of a reference that OPA unifies with the variable parts of a rule's head.
func keysFor(ref ast.Ref, rule *ast.Rule) ast.Ref {
	head := rule.Ref()
	start, end := len(head.GroundPrefix()), len(head)
	if rule.Head.RuleKind() == ast.MultiValue {
		end++
	}
	return ref[min(start, len(ref)):min(end, len(ref))]
}

// memberScope is the scope in which a rule of a set or an object starts.
func (a *analysis) memberScope(rule *ast.Rule) *scope {
	s := newScope()
	if a.lookedUp[rule] {
		s.given = ast.NewVarSet()
		for _, key := range slices.Concat(rule.Head.Ref()[1:], ast.Ref{rule.Head.Key}) {
			if key != nil {
				s.given.Update(key.Vars())
			}
		}
	}
	return s
}

// useBound records that all of each variable's value matters, if it has one yet.
func (s *scope) useBound(names ast.VarSet) {
	for name := range names {
		s.vars[name].use()
	}
}
