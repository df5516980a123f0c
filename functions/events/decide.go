package events

import (
	"context"
	"errors"
	"maps"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/forge"
)

// decide reads the pull request and makes each preview match it. It reports
// whether the forge answered; if not, no environment has been touched.
func (v *visit) decide(ctx context.Context) bool {
	pull, err := v.repo.forge.PullRequest(ctx, v.repo.name, v.Number)
	if err != nil {
		v.note("read", err)
		v.Retry, v.notFound = v.Retry.later(v.options.Now(), err), forge.IsNotFound(err)
		return false
	}
	before := v.Previews
	v.Pull, v.Previews = pull, map[string]pullRequest{}
	for _, recipe := range v.repo.recipes {
		p := before[recipe.Name]
		if p.is(refused) && v.Rules != v.repo.rules || v.deniedByOldPolicies(ctx, p) {
			p = p.become(queued)
		}
		v.Previews[recipe.Name] = p
	}
	v.Rules = v.repo.rules

	var troubles error
	for _, recipe := range v.repo.recipes {
		p, err := v.settle(ctx, recipe, v.Previews[recipe.Name])
		if v.Previews[recipe.Name] = p; err != nil {
			v.note("update "+recipe.Name, err)
			troubles = errors.Join(troubles, err)
		}
	}
	if troubles == nil {
		v.Heeded = v.Hints
	}
	if v.undecided() {
		v.Retry = v.Retry.later(v.options.Now(), troubles)
	} else {
		v.Retry = retry{}
	}
	return true
}

// deniedByOldPolicies loads the policies only if there is a denial to compare them with.
func (d *Driver) deniedByOldPolicies(ctx context.Context, p pullRequest) bool {
	if p.DeniedBy == "" {
		return false
	}
	revision, err := d.options.PolicyRevision(ctx)
	return err == nil && revision != p.DeniedBy
}

// settle takes one preview as far as it can go. After an error, the preview is still the best that is known.
func (v *visit) settle(ctx context.Context, recipe recipe, p pullRequest) (pullRequest, error) {
	if v.Pull.Closed {
		return v.remove(ctx, recipe, p, "the pull request is closed")
	}
	switch why, err := v.filter(ctx, recipe); {
	case err != nil:
		return p, err
	case why != "":
		return v.remove(ctx, recipe, p, why)
	}
	if p.Commit != v.Pull.Commit || p.is(skipped, removed) {
		p = pullRequest{Commit: v.Pull.Commit, State: queued, Owned: p.Owned, Live: p.Live}
	}
	p, err := v.look(ctx, recipe, p)
	if err != nil || p.deployed() || p.is(refused, ended) {
		return p, err
	}
	if p, err = v.gate(ctx, recipe, p); err != nil || !p.is(queued) {
		return p, err
	}
	return v.deploy(ctx, recipe, p)
}

// filter says why a blueprint leaves the pull request out, or "" if it does not.
func (v *visit) filter(ctx context.Context, recipe recipe) (string, error) {
	paths := recipe.PullRequests.Paths
	if why := recipe.skips(v.Pull); why != "" || len(paths) == 0 {
		return why, nil
	}
	if touched, err := v.repo.forge.Touches(ctx, v.Pull, paths.Match); err != nil || touched {
		return "", err
	}
	return "it changes none of the blueprint's paths", nil
}

// gate leaves a preview queued only if nothing holds its commit back.
func (v *visit) gate(ctx context.Context, recipe recipe, p pullRequest) (pullRequest, error) {
	if v.Pull.Fork {
		approved, err := v.repo.forge.Approved(ctx, v.Pull)
		if err != nil {
			return p, err
		}
		if !approved {
			return p.become(awaitingApproval), nil
		}
	}
	name, check := recipe.PullRequests.WaitForCheck, forge.Passed
	if name != "" {
		var err error
		if check, err = v.repo.forge.Check(ctx, v.Pull, name); err != nil {
			return p, err
		}
	}
	switch check {
	case forge.Passed:
		return p.become(queued), nil
	case forge.Failed:
		p = p.become(checkFailed)
	default:
		p = p.become(awaitingCheck)
	}
	p.Check = name
	return p, nil
}

func (v *visit) deploy(ctx context.Context, recipe recipe, p pullRequest) (pullRequest, error) {
	// Asking first also keeps policies that do not load from passing for the commit's fault.
	revision, err := v.options.PolicyRevision(ctx)
	if err != nil {
		return p, err
	}
	// Ownership is stored first, so that a kill cannot leave an environment that no filter would remove.
	if !p.Owned {
		p.Owned = true
		v.Previews[recipe.Name] = p
		if _, err := v.save(ctx); err != nil {
			return p, err
		}
	}
	e, err := v.options.Environments.Provision(ctx, preview.Request{
		Blueprint: recipe.Name, PR: v.Number, SHA: v.Pull.Commit, Branch: v.Pull.Branch, Fork: v.Pull.Fork,
	})
	if err == nil {
		v.note("provisioned "+e.ID, nil)
		p.Warnings = findingLines(e.Findings)
		return p.seeing(e), nil
	}
	if ctx.Err() != nil { // a chart or a policy that was cut short says nothing of the commit
		return p, err
	}
	p, trouble := p.turnedDown(err, revision)
	if trouble {
		return p, err
	}
	v.options.Log.InfoContext(ctx, "preview not deployed", "subject", v.key, "blueprint", recipe.Name, "state", p.State, "cause", err)
	return p, nil
}

// remove tears down what the wish made, and after a close whatever there is.
// An environment that someone provisioned by hand is no business of the filters.
func (v *visit) remove(ctx context.Context, recipe recipe, p pullRequest, why string) (pullRequest, error) {
	announced := !p.is("", skipped)
	if p.Owned || v.Pull.Closed {
		e, err := v.options.Environments.Teardown(ctx, recipe.environmentID(v.Number))
		if err != nil {
			return p, err
		}
		if e.Status == preview.Deleting && !p.is(removed) {
			v.note("tore down "+e.ID, nil)
			announced = true
		}
	}
	if !announced {
		return pullRequest{State: skipped}, nil
	}
	return pullRequest{Commit: p.Commit}.become(removed, why), nil
}

// observe brings the previews up to date with their environments, and asks the forge nothing.
func (v *visit) observe(ctx context.Context) {
	v.Previews = maps.Clone(v.Previews)
	for _, recipe := range v.repo.recipes {
		p := v.Previews[recipe.Name]
		if p.is("", skipped, removed) {
			continue
		}
		p, err := v.look(ctx, recipe, p)
		if v.Previews[recipe.Name] = p; err != nil && ctx.Err() == nil {
			v.note("look at "+recipe.Name, err)
		}
	}
}

func (v *visit) look(ctx context.Context, recipe recipe, p pullRequest) (pullRequest, error) {
	e, err := v.options.Environments.Status(ctx, recipe.environmentID(v.Number))
	if fault.KindOf(err) == fault.NotFound {
		e.Status, err = preview.TornDown, nil
	}
	if err != nil {
		return p, err
	}
	return p.seeing(e), nil
}
