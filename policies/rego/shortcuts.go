package rego

import (
	"context"
	"reflect"
	"slices"
	"sync"

	"github.com/open-policy-agent/opa/v1/ast"

	"postern.dev/postern/policies"
	"postern.dev/postern/policies/rego/internal/reads"
)

// Every result is OPA's. Plain evaluation gives OPA the whole input and keeps nothing. Three shortcuts spare it work,
// and all three rest on one claim, which package reads argues: inputs that agree on what a program reads get one result.
//
//  1. A pruned input. Only what the program reads is converted. That agrees with the whole input on all that is read.
//  2. The memo. A program keeps a result under a SHA-256 of what it reads. Of a string that it only tests against constants,
//     such as an image against a list of registries, it reads the answers. The rules, data and parameters of a program
//     never change, and nothing is kept for one that reads the cluster, the clock or chance. So an entry is
//     what evaluation would give, whichever review made it. Errors are not kept.
//  3. Result templates. A string that is only copied into results, such as a pod's name, is left out of the memo's key.
//     OPA answers with a placeholder in its place. No step can tell the two apart, so putting the string in the
//     placeholder's place gives what OPA would have answered for it. Only a conflict can: two messages for one rule
//     may differ in their placeholders and be equal in truth. That is an error, and after an error plain evaluation decides.
//
// The claim has two gaps, in both of which something that is not read decides whether OPA meets an error. See mode.go.
//
// Nothing of OPA's own state outlives a query, and programs share no result. They share only conversions of what they read whole.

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

	remembers := !p.reach.Volatile && !p.usesInventory
	shortcut := p.pruned
	if remembers {
		shortcut = p.remembered
	}
	result, err := shortcut(ctx, in)
	switch {
	case err != nil && remembers && (!wasStopped(err) || p.mayMissErrors()):
		return p.plain(ctx, in)
	case wasStopped(err):
	case !p.reach.Volatile && settings.SelfCheck.Due():
		return p.checked(ctx, in, result, err)
	}
	return result, err
}

// plain evaluates with no shortcut.
func (p *Program) plain(ctx context.Context, in input) (outcome, error) {
	return p.judge(ctx, in.request, in.whole())
}

func (p *Program) judge(ctx context.Context, request *policies.Request, input *ast.Term) (outcome, error) {
	values, err := p.evaluate(ctx, request, input, usual)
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

// pruned evaluates on what the program reads. A whole input costs less than to look for every error, with nothing to keep.
func (p *Program) pruned(ctx context.Context, in input) (outcome, error) {
	if p.mayMissErrors() {
		return p.judge(ctx, in.request, in.whole())
	}
	return p.judge(ctx, in.request, in.part(p.reads, nil))
}

var keys = sync.Pool{New: func() any { return new(reads.Key) }}

// remembered evaluates only what the memo cannot answer. An input has two keys. That no rule has a value holds for all
// inputs that differ only in what a message would have shown, so the first key leaves that out. Any other result needs the second.
func (p *Program) remembered(ctx context.Context, in input) (outcome, error) {
	key := keys.Get().(*reads.Key)
	defer keys.Put(key)

	key.Encode(p.reads, in.json)
	first := digestOf(key)
	second, template := first, p.memo.get(first)
	if template == nil && key.AddShown() {
		second = digestOf(key)
		template = p.memo.get(second)
	}
	if template != nil {
		return template.fill(key.Copied)
	}

	values, err := p.evaluateForMemo(ctx, in.request, in.part(p.reads, placeholders()))
	if err != nil {
		return outcome{}, err
	}
	if !slices.ContainsFunc(values, hasValue) {
		p.memo.put(first, nothingFound)
		return outcome{}, nil
	}
	template, err = p.newResultTemplate(values)
	if err != nil {
		return outcome{}, err
	}
	p.memo.put(second, template)
	return template.fill(key.Copied)
}
