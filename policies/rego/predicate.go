package rego

import "github.com/open-policy-agent/opa/v1/ast"

// predicates are the functions whose value no caller takes, as in `not is_exempt(container)`, so that
// false and undefined are alike. OPA remembers only defined results, and tries a failing call again each time.
type predicates functionIndex

func findPredicates(compiler *ast.Compiler) predicates {
	tested, taken := map[string]ast.Ref{}, map[string]bool{}
	for _, module := range compiler.Modules {
		mocks := false
		ast.WalkExprs(module, func(expr *ast.Expr) bool {
			mocks = mocks || len(expr.With) > 0
			if function := expr.Operator(); function.HasPrefix(ast.DefaultRootRef) {
				name := function.String()
				tested[name], taken[name] = function, taken[name] || len(expr.Operands()) != compiler.GetArity(function)
			}
			return false
		})
		if mocks {
			return nil // any function may then stand in for one whose value is taken
		}
	}
	found := functionIndex{}
	for name, function := range tested {
		if !taken[name] {
			found.add(function)
		}
	}
	return predicates(found)
}

// identify tells collections apart by their address, which is quick and never mistakes two for one.
func (p predicates) identify(key ast.Ref) (call, bool) {
	return functionIndex(p).identify(key, func(argument ast.Value) bool {
		switch argument.(type) {
		case ast.Object, *ast.Array, ast.Set:
			return true
		}
		return ast.IsScalar(argument)
	})
}
