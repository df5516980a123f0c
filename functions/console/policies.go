package console

import (
	"context"
	"net/http"
	"slices"

	"postern.dev/postern/functions"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/load"
)

type policiesPage struct {
	*policies.Set
	Sources []load.SourceStatus
	Shadow  bool
}

// ActionOf is the most that a policy's validator can do at admission.
func (policiesPage) ActionOf(policy *policies.Policy) policies.Action {
	switch {
	case policy.Action == "":
		return policies.Audit
	case policy.OnlyWarns:
		return policies.Milder(policies.Warn, policy.Action)
	}
	return policy.Action
}

// AllExceptions are Postern's own, and then those of other dialects.
func (p policiesPage) AllExceptions() []policies.Exception {
	return slices.Concat(p.Exceptions, p.DialectExceptions)
}

func (c *console) listPolicies(ctx context.Context, r *pageRequest) (functions.Response, error) {
	evaluator, err := c.options.Evaluator(ctx)
	if err != nil {
		return functions.Response{}, err
	}
	page := policiesPage{Set: evaluator.Policies(ctx), Shadow: evaluator.Shadow()}
	if page.Sources, err = c.options.Sources(ctx); err != nil {
		return functions.Response{}, err
	}
	return c.render(r, http.StatusOK, "policies", "Policies", page)
}
