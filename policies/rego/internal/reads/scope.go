package reads

import (
	"maps"

	"github.com/open-policy-agent/opa/v1/ast"
)

// A scope holds the variables bound so far. The compiler has ordered each body so that
// a variable is bound before it is needed, so one pass from the top is exact.
type scope struct {
	vars map[ast.Var]*flow
	// given are the variables of the rule's head, if OPA may have bound them before the body. See lookup.go.
	given ast.VarSet
	// ordered is set where the order of iterations shows: in an array comprehension, and in
	// every, which stops at the first member that fails and so may never meet an error.
	ordered bool
	// stops is set in a rule with a constant value, which OPA leaves at its first solution.
	stops bool
}

func newScope() *scope { return &scope{vars: map[ast.Var]*flow{}} }

func (s *scope) nested(ordered bool) *scope {
	return &scope{vars: maps.Clone(s.vars), ordered: ordered}
}

// without is a copy in which some variables have no value yet.
func (s *scope) without(variables []*ast.Term) *scope {
	rest := s.nested(false)
	for _, variable := range variables {
		delete(rest.vars, variable.Value.(ast.Var))
	}
	return rest
}

// isPattern reports whether the term has a variable that unification would bind.
func (s *scope) isPattern(term *ast.Term) bool {
	switch value := term.Value.(type) {
	case ast.Var:
		return s.vars[value] == nil && !ast.RootDocumentNames.Contains(term)
	case *ast.Array:
		return value.Until(s.isPattern)
	case ast.Object:
		return value.Until(func(_, member *ast.Term) bool { return s.isPattern(member) })
	}
	return false
}

// mayBeIndexed reports whether OPA's index of rules could look at the input for an expression, before the body is run.
func (s *scope) mayBeIndexed(expr *ast.Expr) (found bool) {
	if expr.Negated || expr.IsCall() && expr.Operator()[0].Equal(ast.DefaultRootDocument) {
		return false
	}
	ast.WalkVars(expr, func(name ast.Var) bool {
		found = found || name.Equal(ast.InputRootDocument.Value)
		s.vars[name].mark(func(*Shape) { found = true }, map[*flow]bool{})
		return found
	})
	return found
}
