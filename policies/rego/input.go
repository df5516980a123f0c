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

type sharedKey struct{}

// part converts what one program reads, so that no other program has a say in what it sees.
// If placeholder is not nil, it gives what stands for each string that the program only copies.
func (in input) part(shape *reads.Shape, placeholder func() string) *ast.Term {
	if shape.IsWhole() {
		return in.whole() // which is an object or a list, so no string in it is only copied
	}
	shared, _ := policies.Convert(in.request.Conversions, sharedKey{}, func() (*reads.SharedObjects, error) {
		return new(reads.SharedObjects), nil
	})
	return reads.Converter{Placeholder: placeholder, Shared: shared}.Term(shape, in.json)
}
