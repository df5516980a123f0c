package rego

import (
	"context"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/valyala/fastjson"

	"postern.dev/postern/policies"
	"postern.dev/postern/policies/rego/internal/reads"
)

// An InputFunc gives the JSON that a program judges. Programs that get the same pointer share its conversion.
type InputFunc func(context.Context, *policies.Request) (*fastjson.Value, error)

func wholeReview(_ context.Context, request *policies.Request) (*fastjson.Value, error) {
	return request.JSON()
}

// An input is what a program judges. It is converted for OPA only if the result is not already known.
type input struct {
	request *policies.Request
	json    *fastjson.Value
}

type wholeKey struct{ json *fastjson.Value }

// whole converts all of the input, once for each request.
func (in input) whole() *ast.Term {
	term, _ := policies.Convert(in.request.Conversions, wholeKey{in.json}, func() (*ast.Term, error) {
		return reads.Whole().Term(in.json), nil
	})
	return term
}

// part converts what one program reads, so that no other program has a say in what it sees.
func (in input) part(shape *reads.Shape) *ast.Term {
	if shape.IsWhole() {
		return in.whole()
	}
	return shape.Term(in.json)
}

// withPlaceholders is part, with a placeholder for each string that the program only copies.
// The input is an object or a list, so none is if all of it is read.
func (in input) withPlaceholders(shape *reads.Shape) *ast.Term {
	if shape.IsWhole() {
		return in.whole()
	}
	return shape.WithPlaceholders(in.json, placeholders())
}
