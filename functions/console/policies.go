package console

import (
	"context"
	"net/http"
	"slices"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/admission"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/load"
)

const decisionsShown = 100

type policiesPage struct {
	*policies.Set
	Sources []load.SourceStatus
	Shadow  bool
}

type decisionsPage struct {
	All       bool
	Decisions []*admission.Decision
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

func (c *console) listDecisions(ctx context.Context, r *pageRequest) (functions.Response, error) {
	evaluator, err := c.options.Evaluator(ctx)
	if err != nil {
		return functions.Response{}, err
	}
	page := decisionsPage{All: r.call.Query.Has("all")}
	for _, decision := range slices.Backward(evaluator.Recent(0).Decisions) {
		if len(page.Decisions) < decisionsShown && (page.All || decision.Verdict() != "allowed") {
			page.Decisions = append(page.Decisions, decision)
		}
	}
	return c.render(r, http.StatusOK, "decisions", "Decisions", page)
}
