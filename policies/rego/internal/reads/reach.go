package reads

import (
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
)

// Reach is what some rules, and all that they call, can depend on.
type Reach struct {
	// Rules are those rules and all that they call, in the order in which they are met.
	Rules []*ast.Rule
	// Input lists their references into the input.
	Input []ast.Ref
	// Volatile is set if they call a built-in whose answer can change, such as the clock.
	Volatile bool
	// Data lists their references into data.
	Data []ast.Ref
}

// Reachable gathers the Reach of the documents or functions at refs.
func Reachable(compiler *ast.Compiler, refs ...ast.Ref) Reach {
	var reach Reach
	seen := map[*ast.Rule]bool{}
	var visit func(ref ast.Ref) bool
	visit = func(ref ast.Ref) bool {
		if ref[0].Equal(ast.InputRootDocument) {
			reach.Input = append(reach.Input, ref)
		}
		if !ref[0].Equal(ast.DefaultRootDocument) {
			reach.Volatile = reach.Volatile || isVolatile(ref)
			return false
		}
		reach.Data = append(reach.Data, ref)
		for _, rule := range rulesUnder(compiler, ref) {
			if !seen[rule] {
				seen[rule] = true
				reach.Rules = append(reach.Rules, rule)
				ast.WalkRefs(rule, visit)
			}
		}
		return false
	}
	for _, ref := range refs {
		visit(ref)
	}
	return reach
}

// ExternalData is the name of Gatekeeper's built-in that asks a provider.
const ExternalData = "external_data"

func isVolatile(ref ast.Ref) bool {
	if ref.String() == ExternalData {
		return true
	}
	builtin := ast.BuiltinMap[ref.String()]
	// Verifying a certificate reads the clock, although OPA does not mark it so.
	return builtin != nil && (builtin.Nondeterministic || strings.HasPrefix(builtin.Name, "crypto.x509.parse_and_verify"))
}
