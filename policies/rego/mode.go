package rego

import (
	"context"

	"github.com/open-policy-agent/opa/v1/ast"

	"postern.dev/postern/policies"
)

// Inputs with one key in the memo get one value, but in two cases OPA may meet an error for one of them and not for another:
//
//   - It leaves some rules at the first member of a set that fits, and a set's order depends on what is not read, too.
//     So such a program is run to its end: if no member fails, no order does.
//   - Its index may pass over a rule that cannot succeed, by a test that the rule never reaches and so does not read.
//     So such a program is also run without the index: if no rule fails, no choice of rules does.
//
// After an error, nothing is remembered and plain evaluation decides.

// A mode says which of its own savings OPA makes.
type mode int

const (
	usual     mode = iota
	toTheEnd       // no rule stops early
	everyRule      // nor does the index pass over any
)

// limits leaves most of the time to plain evaluation, since to run a rule to its end can take far longer than to stop early.
func (m mode) limits(limits policies.Limits) policies.Limits {
	if m != usual {
		limits.Timeout /= 10
	}
	return limits
}

func (p *Program) mayMissErrors() bool { return p.reads.StopsInSet() || p.reads.SkipsTests() }

// evaluateForMemo fails if OPA would for any input that has this one's key.
func (p *Program) evaluateForMemo(ctx context.Context, request *policies.Request, input *ast.Term) ([]ast.Value, error) {
	if p.reads.SkipsTests() {
		// These values are not used: the index also passes over some rules that would succeed, and the result must be OPA's.
		if _, err := p.evaluate(ctx, request, input, everyRule); err != nil {
			return nil, err
		}
	}
	if p.mayMissErrors() {
		return p.evaluate(ctx, request, input, toTheEnd)
	}
	return p.evaluate(ctx, request, input, usual)
}
