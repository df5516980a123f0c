package rego

import (
	"context"
	"reflect"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"postern.dev/postern/policies"
)

// Every result is OPA's. Plain evaluation gives OPA the whole input and keeps nothing. Three shortcuts spare it work,
// and all three rest on one claim, which package reads argues: inputs that agree on what a program reads get one result.
//
//  1. A pruned input. Only what the program reads is converted. That agrees with the whole input on all that is read.
//  2. The memo. A result is kept under the program and a SHA-256 of what it reads. The rules, data and parameters of
//     a program never change, and nothing is kept for one that reads the cluster, the clock or chance. So an entry is
//     what evaluation would give, whichever review made it. Errors are not kept.
//  3. Result templates. A string that is only copied into results, such as a pod's name, is left out of the memo's key.
//     OPA answers once with a placeholder in its place. No step looks into that string, so putting another in the
//     placeholder's place gives what OPA would have answered for it.
//
// The claim has one gap. OPA leaves some rules at the first member of a set that fits, and a set's order depends on
// what is not read, too. The value is the same in any order, but an error may be met in one order and not in another.
// Such a program is run to its end: if no member fails, no order does. If one does, plain evaluation decides.
//
// Nothing of OPA's own state outlives a query, and programs share no result.

// outcome judges a request, by shortcuts if they are on.
func (p *Program) outcome(ctx context.Context, request *policies.Request) (outcome, error) {
	json, err := p.input(ctx, request)
	if err != nil {
		return outcome{}, err
	}
	in := input{request, json}
	settings := &p.engine.settings
	if settings.NoShortcuts || settings.SelfCheck.Failed() {
		return p.plain(ctx, in)
	}

	result, err := p.remembered(ctx, in)
	switch {
	case wasStopped(err):
	case err != nil && p.exhaustive:
		return p.plain(ctx, in)
	case !p.reach.Volatile && settings.SelfCheck.Due():
		return p.checked(ctx, in, result, err)
	}
	return result, err
}

// plain evaluates with no shortcut.
func (p *Program) plain(ctx context.Context, in input) (outcome, error) {
	usual := *p
	usual.exhaustive = false
	values, err := usual.evaluate(ctx, in.request, in.whole())
	if err != nil {
		return outcome{}, err
	}
	return p.decode(values)
}

// checked compares what the shortcuts gave with plain evaluation, whose answer is the one that counts.
func (p *Program) checked(ctx context.Context, in input, quick outcome, quickErr error) (outcome, error) {
	result, err := p.plain(ctx, in)
	if wasStopped(err) {
		return quick, quickErr // there is nothing to compare with
	}
	// Which of several errors is met first may differ.
	matched := (err == nil) == (quickErr == nil) && reflect.DeepEqual(result, quick)
	p.engine.settings.SelfCheck.Record(p.queries[0].ref.String(), in.request.UID, matched)
	return result, err
}

// remembered evaluates only what the memo cannot answer.
func (p *Program) remembered(ctx context.Context, in input) (outcome, error) {
	if p.reach.Volatile || p.usesInventory {
		result, _, err := p.pruned(ctx, in)
		return result, err
	}
	memo := p.engine.memo
	known, place := memo.lookup(p, in.json)
	switch {
	case known == nil:
		result, empty, err := p.pruned(ctx, in)
		if err == nil && empty {
			memo.storeNothing(place)
		} else if err == nil {
			memo.store(place, &memoEntry{result: result, texts: place.texts})
		}
		return result, err
	case known.texts == place.texts:
		return known.result, nil
	case known.template == nil:
		values, err := p.evaluate(ctx, in.request, p.reads.WithPlaceholders(in.json, placeholders()))
		if err != nil {
			return outcome{}, err
		}
		known = &memoEntry{known.result, known.texts, values}
		memo.store(place, known)
	}
	return p.decode(known.template.fill(place.texts))
}

// pruned evaluates on what the program reads. Empty says that no rule had a value.
func (p *Program) pruned(ctx context.Context, in input) (result outcome, empty bool, err error) {
	values, err := p.evaluate(ctx, in.request, in.part(p.reads))
	if err != nil {
		return outcome{}, false, err
	}
	result, err = p.decode(values)
	return result, !slices.ContainsFunc(values, func(value ast.Value) bool { return !isEmpty(value) }), err
}
