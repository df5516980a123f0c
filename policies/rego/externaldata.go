package rego

import (
	"context"
	"fmt"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
	"github.com/open-policy-agent/opa/v1/types"

	"postern.dev/postern/policies/rego/internal/reads"
)

// externalData is Gatekeeper's built-in. It is not registered with OPA, since only a template may call it.
var externalData = &ast.Builtin{Name: reads.ExternalData, Decl: types.NewFunction(types.Args(types.A), types.A), Nondeterministic: true}

// An ExternalFunc asks a provider about some keys.
type ExternalFunc func(ctx context.Context, provider string, keys []string) ExternalResponse

// An ExternalResponse is the value of a call to external_data.
type ExternalResponse struct {
	// Responses and Errors are pairs of a key and its value or error.
	Responses   [][2]any `json:"responses"`
	Errors      [][2]any `json:"errors"`
	StatusCode  int      `json:"status_code"`
	SystemError string   `json:"system_error"`
}

// WithExternalData says what answers the calls to external_data. It must come before any template is compiled.
func (e *Engine) WithExternalData(ask ExternalFunc) *Engine {
	e.external = ask
	return e
}

// Providers lists the providers that the template names outright in its calls to external_data.
func (t *Template) Providers() []string { return t.providers }

func namedProviders(modules map[string]*ast.Module) (names []string) {
	visit := func(call []*ast.Term) {
		if len(call) < 2 || !call[0].Equal(ast.NewTerm(externalData.Ref())) {
			return
		}
		if name, isText := find(call[1].Value, []string{"provider"}).(ast.String); isText {
			names = append(names, string(name))
		}
	}
	for _, module := range modules {
		ast.NewGenericVisitor(func(node any) bool {
			switch node := node.(type) {
			case ast.Call:
				visit(node)
			case *ast.Expr:
				terms, _ := node.Terms.([]*ast.Term)
				visit(terms)
			}
			return false
		}).Walk(module)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// builtins gives external_data to one evaluation, which asks each question once. The provider has a timeout of its own.
func (p *Program) builtins(guard *guard) map[string]*topdown.Builtin {
	if !p.reach.Volatile || p.engine.external == nil {
		return nil
	}
	answers := map[string]*ast.Term{}
	call := func(builtin topdown.BuiltinContext, operands []*ast.Term, yield func(*ast.Term) error) error {
		question := operands[0].String()
		if answers[question] == nil {
			resume := guard.exclude()
			answer, err := p.engine.askProvider(builtin.Context, operands[0].Value)
			resume()
			if err != nil {
				return err
			}
			answers[question] = answer
		}
		return yield(answers[question])
	}
	return map[string]*topdown.Builtin{externalData.Name: {Decl: externalData, Func: call}}
}

func (e *Engine) askProvider(ctx context.Context, operand ast.Value) (*ast.Term, error) {
	var question struct {
		Provider string   `json:"provider"`
		Keys     []string `json:"keys"`
	}
	if err := ast.As(operand, &question); err != nil {
		return nil, fmt.Errorf("%s takes a provider's name and a list of keys: %w", externalData.Name, err)
	}
	answer, err := ast.InterfaceToValue(e.external(ctx, question.Provider, question.Keys))
	return ast.NewTerm(answer), err
}
