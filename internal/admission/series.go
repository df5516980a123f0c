package admission

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"postern.dev/postern/policies"
)

// runSeries runs the mutators of one series until they settle, and then lets each finish.
// If one fails, the edits of all are dropped, since they may be half done.
func (p *pass) runSeries(ctx context.Context, steps []*step) {
	start, mutators, findings := p.request, p.decision.Mutators, len(p.decision.Findings)
	failed := func() bool { return len(p.decision.Findings) > findings }

	p.settle(ctx, steps, failed)
	for _, s := range steps {
		if s.policy.Finish != nil && p.request != start && !failed() {
			p.finish(ctx, s.policy)
		}
	}
	if failed() || sameObject(p.request, start) {
		p.request, p.decision.Mutators = start, mutators
	}
}

func (p *pass) settle(ctx context.Context, steps []*step, failed func() bool) {
	rounds := steps[0].policy.Series.MaxRounds
	var lastToEdit *policies.Policy
	for range rounds {
		before := p.request
		for _, s := range steps {
			unedited := p.request
			p.runStep(ctx, s)
			if failed() {
				return
			}
			if p.request != unedited {
				lastToEdit = s.policy
			}
		}
		if sameObject(p.request, before) {
			return
		}
	}
	p.fail(lastToEdit, fmt.Errorf("the mutators still undo each other's edits after %d rounds", rounds))
}

func (p *pass) finish(ctx context.Context, policy *policies.Policy) {
	err := p.recoverPanic(policy.Name, func() error {
		result, err := policy.Finish.Run(ctx, p.request)
		if err != nil {
			return err
		}
		return p.acceptMutation(policy, result.Object)
	})
	if err != nil {
		p.fail(policy, err)
	}
}

// leadingSeries gives the steps at the start that are of one series, or none.
func leadingSeries(steps []*step) []*step {
	series := steps[0].policy.Series
	if end := slices.IndexFunc(steps, func(s *step) bool { return series == nil || s.policy.Series != series }); end >= 0 {
		return steps[:end]
	}
	return steps
}

func sameObject(a, b *policies.Request) bool {
	return a == b || reflect.DeepEqual(a.Member("object"), b.Member("object"))
}
