package rego

import (
	"context"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/valyala/fastjson"

	"postern.dev/postern/policies"
)

// An InputFunc gives the JSON that a program judges. Programs that get the same pointer share its conversion.
type InputFunc func(context.Context, *policies.Request) (*fastjson.Value, error)

func wholeReview(_ context.Context, request *policies.Request) (*fastjson.Value, error) {
	return request.JSON()
}

// An input is that JSON, as one engine's programs share it during one request.
// It is converted for OPA only if some program's result is not already known.
type input struct {
	request   *policies.Request
	json      *fastjson.Value
	converted *ast.Term
	// evaluations counts the programs whose result was not known.
	evaluations int
	// cache holds the values of helper rules, which packages share.
	cache *ruleCache
}

type inputKey struct {
	engine *Engine
	json   *fastjson.Value
}

func (p *Program) inputOf(ctx context.Context, request *policies.Request) (*input, error) {
	json, err := p.input(ctx, request)
	if err != nil {
		return nil, err
	}
	return policies.Convert(request.Conversions, inputKey{p.engine, json}, func() (*input, error) {
		return &input{request: request, json: json}, nil
	})
}

// fewEvaluations is up to how many templates it is cheaper to convert each one's parts than those of all.
const fewEvaluations = 3

func (in *input) term(p *Program) *ast.Term {
	in.evaluations++
	if p.isTemplate() && in.evaluations <= fewEvaluations {
		return p.reads.Term(in.json)
	}
	if in.converted == nil {
		in.converted = p.engine.reads.Term(in.json)
	}
	return in.converted
}

// takeCache lends the shared cache to a package. An evaluation that fails does not give it back:
// it may hold a value that stands for an error, and the next policy must meet that error too.
func (in *input) takeCache(p *Program) *ruleCache {
	if in.cache == nil || !p.sharesCache() {
		return newRuleCache(p.functions)
	}
	cache := in.cache
	in.cache = nil
	return cache
}

func (in *input) returnCache(p *Program, cache *ruleCache) {
	cache.commit()
	if p.sharesCache() {
		in.cache = cache
	}
}

func (p *Program) sharesCache() bool { return !p.isTemplate() && p.repeatable() }
