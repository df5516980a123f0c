package rego

import (
	"cmp"
	"context"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
)

const (
	undefined = "undefined"
	// maxAlternatives is how many values are shown of a reference that iterates.
	maxAlternatives = 5
)

// A reading is a variable or a reference in an expression, with the variables that were bound at the time filled in.
// Most are never shown, so finding the value is left until then.
type reading struct {
	name        string
	term, input *ast.Term
}

// readingsOf takes the names that the author gave, by those that the compiler replaced them with.
func readingsOf(expr *ast.Expr, event *topdown.Event, names map[ast.Var]ast.Var) []reading {
	var readings []reading
	add := func(name string, term *ast.Term) {
		if name != "" {
			readings = append(readings, reading{name, event.Plug(term), event.Input()})
		}
	}
	visit := func(term *ast.Term) bool {
		switch value := term.Value.(type) {
		case ast.Ref:
			add(textOf(term.Location), term)
			return true
		case ast.Var:
			if name := cmp.Or(names[value], value); !name.IsGenerated() && !name.IsWildcard() && event.Plug(term).IsGround() {
				add(string(name), term)
			}
		}
		return ast.IsComprehension(term.Value)
	}

	operands := expr.Operands()
	switch terms := expr.Terms.(type) {
	case *ast.Term:
		operands = []*ast.Term{terms}
	case *ast.Every:
		operands = []*ast.Term{terms.Domain}
	}
	for _, operand := range operands {
		ast.WalkTerms(operand, visit)
	}

	// The compiler takes a call out of the expression that it stands in, and gives it a last operand for its result.
	if expr.Generated && !expr.IsEquality() && len(operands) > 0 && event.Plug(operands[len(operands)-1]).IsGround() {
		add(textOf(expr.Location), operands[len(operands)-1])
	}
	return readings
}

// value asks OPA, since a reference may lead through rules and data.
func (r reading) value(ctx context.Context, newQuery func(ast.Body) *topdown.Query) string {
	ref, isRef := r.term.Value.(ast.Ref)
	if !isRef {
		return r.term.String()
	}
	var body ast.Body
	switch _, isVar := ref[0].Value.(ast.Var); {
	case !isVar:
		start := ast.VarTerm("$start")
		body.Append(ast.Equality.Expr(start, ref[0]))
		ref = append(ast.Ref{start}, ref[1:]...)
	case !ast.RootDocumentNames.Contains(ref[0]):
		return undefined
	}
	result := ast.VarTerm("$value")
	body.Append(ast.Equality.Expr(ast.NewTerm(ref), result))

	var values []string
	err := newQuery(body).WithInput(r.input).Iter(ctx, func(bindings topdown.QueryResult) error {
		switch {
		case len(values) < maxAlternatives:
			values = append(values, bindings["$value"].String())
		case len(values) == maxAlternatives:
			values = append(values, "…")
		}
		return nil
	})
	if err != nil {
		return "error: " + evaluationError(err).Error()
	}
	return cmp.Or(strings.Join(values, ", then "), undefined)
}
