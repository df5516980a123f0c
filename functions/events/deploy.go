package events

import (
	"context"
	"errors"
	"maps"
	"strings"
	"time"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/identity/caller"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/forge"
)

// syncPreviews reads the pull request from the forge and makes each preview match it.
// It reports whether the forge answered; if not, no environment has been touched.
func (r *reconciler) syncPreviews(ctx context.Context) bool {
	readAt := r.options.Now()
	pull, err := r.repo.forge.PullRequest(ctx, r.repo.name, r.record.Number)
	if err != nil {
		r.addAction("read", err)
		r.record.Retry = r.record.Retry.next(r.options.Now(), err)
		r.notFound = forge.IsNotFound(err)
		return false
	}
	r.record.Pull, r.record.ReadAgainAt = pull, time.Time{}
	if settlesAt := r.repo.forge.SettlesAt(pull); readAt.Before(settlesAt) {
		r.record.ReadAgainAt = settlesAt
	}
	r.requeueRefused(ctx)

	ctx = caller.With(ctx, callerOf(pull, r.repo.key.Forge))
	failures := r.syncEach(ctx)
	ran, err := r.runCommands(ctx)
	if err != nil {
		r.addAction("run commands", err)
	}
	if ran && failures == nil {
		failures = r.syncEach(ctx)
	}
	failures = errors.Join(failures, err)

	if failures == nil {
		r.record.ObservedGeneration = r.record.Generation
	}
	if r.record.needsSync() {
		r.record.Retry = r.record.Retry.next(r.options.Now(), failures)
	} else {
		r.record.Retry = backoff{}
	}
	return true
}

func (r *reconciler) syncEach(ctx context.Context) (failures error) {
	for _, b := range r.repo.blueprints {
		p, err := r.syncPreview(ctx, b, r.record.Previews[b.Name])
		r.record.Previews[b.Name] = r.withLogs(ctx, b, p)
		if err != nil {
			r.addAction("update "+b.Name, err)
			failures = errors.Join(failures, err)
		}
	}
	return failures
}

// requeueRefused gives refused previews another try if the blueprints or the policies have
// changed. It also forgets the previews of blueprints that are no longer configured.
func (r *reconciler) requeueRefused(ctx context.Context) {
	previews := map[string]previewStatus{}
	for _, b := range r.repo.blueprints {
		p := r.record.Previews[b.Name]
		if p.is(refused) && r.record.BlueprintsHash != r.repo.blueprintsHash || p.deniedByOldPolicies(ctx, r.options.PolicyRevision) {
			p = p.withPhase(queued)
		}
		previews[b.Name] = p
	}
	r.record.Previews = previews
	r.record.BlueprintsHash = r.repo.blueprintsHash
}

// syncPreview takes one preview as far as it can go. Even with an error, it returns the best status that is known.
func (r *reconciler) syncPreview(ctx context.Context, b namedBlueprint, p previewStatus) (previewStatus, error) {
	reason, err := r.skipReason(ctx, b)
	if err != nil {
		return p, err
	}
	if reason != "" {
		return r.remove(ctx, b, p, reason)
	}

	if p.Commit != r.record.Pull.Commit || p.is(skipped, removed) {
		p = previewStatus{Commit: r.record.Pull.Commit, Phase: queued, Owned: p.Owned, Live: p.Live}
	}
	p, err = r.observe(ctx, b, p)
	if err == nil && p.Live.ID != "" && len(b.Links) > 0 {
		// An edit of the description brings no commit, so no provision would pass it on.
		err = r.options.Environments.SetDependsOn(ctx, p.Live.ID, r.record.Pull.DependsOn)
	}
	if err != nil || p.deployed() || p.is(refused, ended) {
		return p, err
	}
	p, err = r.checkGates(ctx, b, p)
	if err != nil || !p.is(queued) {
		return p, err
	}
	return r.deploy(ctx, b, p)
}

// skipReason says why the pull request should have no preview from a blueprint, or "" if it should have one.
func (r *reconciler) skipReason(ctx context.Context, b namedBlueprint) (string, error) {
	pull, paths := r.record.Pull, b.PullRequests.Paths
	if pull.Closed {
		return "the pull request is closed", nil
	}
	reason := b.skipReason(pull)
	if reason != "" || len(paths) == 0 {
		return reason, nil
	}
	if touched, err := r.repo.forge.Touches(ctx, pull, paths.Match); err != nil || touched {
		return "", err
	}
	return "it changes none of the blueprint's paths", nil
}

// checkGates queues a preview, unless its commit still needs a maintainer's approval or the blueprint's check.
func (r *reconciler) checkGates(ctx context.Context, b namedBlueprint, p previewStatus) (previewStatus, error) {
	approved, err := r.repo.forge.Approved(ctx, r.record.Pull)
	check := b.PullRequests.WaitForCheck
	switch {
	case err != nil:
		return p, err
	case !approved:
		return p.withPhase(awaitingApproval), nil
	case check == "":
		return p.withPhase(queued), nil
	}

	outcome, err := r.repo.forge.Check(ctx, r.record.Pull, check)
	switch {
	case err != nil:
		return p, err
	case outcome == forge.Passed:
		return p.withPhase(queued), nil
	case outcome == forge.Failed:
		p = p.withPhase(checkFailed)
	default:
		p = p.withPhase(awaitingCheck)
	}
	p.Check = check
	return p, nil
}

func (r *reconciler) deploy(ctx context.Context, b namedBlueprint, p previewStatus) (previewStatus, error) {
	// This comes first, so that policies that fail to load are not blamed on the commit.
	revision, err := r.options.PolicyRevision(ctx)
	if err != nil {
		return p, err
	}
	// Ownership is stored before provisioning. A process killed in between would otherwise leave an environment that no filter removes.
	if !p.Owned {
		p.Owned = true
		r.record.Previews[b.Name] = p
		if _, err := r.save(ctx); err != nil {
			return p, err
		}
	}

	pull := r.record.Pull
	request := preview.Request{Blueprint: b.Name, PR: r.record.Number, SHA: pull.Commit, Branch: pull.Branch, Fork: pull.Fork}
	e, err := r.options.Environments.Provision(ctx, request)
	if err == nil {
		r.addAction("provisioned "+e.ID, nil)
		p.Warnings = findingMessages(e.Findings)
		return p.withEnvironment(e), nil
	}
	if ctx.Err() != nil { // a chart or a policy that ran out of time says nothing about the commit
		return p, err
	}
	p, internal := p.withProvisionError(err, revision)
	if internal {
		return p, err
	}
	r.options.Log.InfoContext(ctx, "preview not deployed", "subject", r.key, "blueprint", b.Name, "state", p.Phase, "cause", err)
	if p.is(refused) {
		return p, r.options.Environments.NoteRefusal(ctx, b.environmentID(r.record.Number), pull.Commit, strings.Join(p.Reasons.First, "; "))
	}
	return p, nil
}

// remove tears down an environment that the record owns. One that was provisioned by hand goes only when the pull request closes.
func (r *reconciler) remove(ctx context.Context, b namedBlueprint, p previewStatus, reason string) (previewStatus, error) {
	announce := !p.is("", skipped)
	if p.Owned || r.record.Pull.Closed {
		e, err := r.options.Environments.Teardown(ctx, b.environmentID(r.record.Number))
		if err != nil {
			return p, err
		}
		if e.Status == preview.Deleting && !p.is(removed) {
			r.addAction("tore down "+e.ID, nil)
			announce = true
		}
	}
	if !announce {
		return previewStatus{Phase: skipped}, nil
	}
	return previewStatus{Commit: p.Commit}.withPhase(removed, reason), nil
}

// observePreviews updates each preview's status from its environment. It does not call the forge.
func (r *reconciler) observePreviews(ctx context.Context) {
	r.record.Previews = maps.Clone(r.record.Previews) // a tick compares the result with the record that it listed
	for _, b := range r.repo.blueprints {
		p := r.record.Previews[b.Name]
		if p.is("", skipped, removed) {
			continue
		}
		p, err := r.observe(ctx, b, p)
		r.record.Previews[b.Name] = r.withLogs(ctx, b, p)
		if err != nil && ctx.Err() == nil {
			r.addAction("look at "+b.Name, err)
		}
	}
}

func (r *reconciler) observe(ctx context.Context, b namedBlueprint, p previewStatus) (previewStatus, error) {
	e, err := r.options.Environments.Status(ctx, b.environmentID(r.record.Number))
	if fault.KindOf(err) == fault.NotFound {
		e.Status = preview.TornDown
	} else if err != nil {
		return p, err
	}

	p = p.withEnvironment(e)
	if e.WakePath != "" && r.options.ConsoleURL != "" {
		p.Live.Wake = safeURL(strings.TrimRight(r.options.ConsoleURL, "/") + e.WakePath)
	}
	return p, nil
}

// callerOf names a pull request's events in the history. The console tells from that whose preview it is.
func callerOf(pull forge.PullRequest, forgeName string) string {
	if pull.Author == "" {
		return "pull request on " + forgeName
	}
	return pull.Author + "'s pull request on " + forgeName
}
