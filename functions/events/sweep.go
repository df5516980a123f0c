package events

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/forge"
	"postern.dev/postern/internal/state"
	"postern.dev/postern/internal/state/record"
)

// A pull request that waits for an approval or a check is read at every sweep, until it has been idle for maxIdleWait.
// Without this bound, hundreds of forgotten ones would use up the forge's rate limit.
const maxIdleWait = 24 * time.Hour

// sweep marks as changed every pull request whose delivery seems to have been lost. Absence from the forge's
// listing tears nothing down: only a reconcile does that, when the forge says that the pull request is closed.
func (d *Driver) sweep(ctx context.Context, repo *repo) (swept bool, actions []state.Action, err error) {
	defer fault.Recover(d.failOnPanic(ctx, repo.key.String(), &actions))
	if claimed, err := d.claimSweep(ctx, repo); err != nil || !claimed {
		return false, nil, err
	}
	// The other half of the tick's time is for reconciling.
	ctx, cancel := context.WithTimeout(ctx, timeLeft(ctx)/2)
	defer cancel()
	missed, err := d.findMissed(ctx, repo)
	if err != nil {
		return true, []state.Action{state.NewAction(repo.key.String(), "sweep", err)}, nil
	}
	for _, number := range missed {
		if err := d.markChanged(ctx, repo, number); err != nil {
			actions = append(actions, state.NewAction(repo.key.recordKey(number), "sweep", err))
		}
		if ctx.Err() != nil {
			break
		}
	}
	return true, actions, nil
}

// claimSweep lets only one process sweep a repo in each interval.
func (d *Driver) claimSweep(ctx context.Context, repo *repo) (bool, error) {
	if d.options.SweepInterval == 0 {
		return true, nil
	}
	last, err := d.sweeps.Get(ctx, repo.key.String())
	now := d.options.Now()
	if err != nil || now.Sub(last.Value).Abs() < d.options.SweepInterval {
		return false, err
	}
	last.Value = now
	_, err = d.sweeps.Put(ctx, last)
	if errors.Is(err, record.ErrStale) {
		return false, nil
	}
	return err == nil, err
}

// findMissed compares the forge's open pull requests with the records and the environments.
func (d *Driver) findMissed(ctx context.Context, repo *repo) ([]int, error) {
	open, err := repo.forge.OpenPullRequests(ctx, repo.name)
	if err != nil {
		return nil, err
	}
	page, err := d.listRecords(ctx, repo)
	if err != nil {
		return nil, err
	}
	environments, err := d.options.Environments.Recorded(ctx, preview.Query{Repo: repo.name, Live: true})
	if err != nil {
		return nil, err
	}

	// A pull request that has a record or an environment counts as missed, unless the listing shows it open and unchanged.
	missed, records := map[int]bool{}, map[int]pullRecord{}
	for _, stored := range page.Records {
		records[stored.Value.Number] = stored.Value
		missed[stored.Value.Number] = !stored.Value.Pull.Closed
	}
	for _, e := range environments {
		if e.PR != 0 && slices.ContainsFunc(repo.blueprints, func(b namedBlueprint) bool { return b.Name == e.Blueprint }) {
			missed[e.PR] = true
		}
	}
	now := d.options.Now()
	oldDenial := func(p previewStatus) bool { return p.deniedByOldPolicies(ctx, d.options.PolicyRevision) }
	for _, pull := range open {
		wanted := repo.wantsPreview(pull, now)
		if r, known := records[pull.Number]; known {
			missed[pull.Number] = r.BlueprintsHash != repo.blueprintsHash || r.outdatedBy(pull, now) || wanted && r.anyPreview(oldDenial)
		} else {
			missed[pull.Number] = wanted
		}
	}

	// A record that already needs a sync is left alone, since marking it would reset its backoff.
	maps.DeleteFunc(missed, func(number int, isMissed bool) bool { return !isMissed || records[number].needsSync() })
	return slices.Sorted(maps.Keys(missed)), nil
}

// outdatedBy reports whether a listed pull request may have changed in a way that matters to its previews.
func (r pullRecord) outdatedBy(pull forge.PullRequest, now time.Time) bool {
	if r.has(awaitingApproval, awaitingCheck, checkFailed) && now.Sub(pull.UpdatedAt) < maxIdleWait {
		return true
	}
	if !r.ReadAgainAt.IsZero() && !now.Before(r.ReadAgainAt) {
		return true
	}
	// Any other comment moves UpdatedAt. That costs a read after each of Postern's own, but a comment may be a command.
	return hash(pull) != hash(r.Pull)
}

// wantsPreview reports whether a pull request passes a blueprint's filters. It leaves out one that has been
// idle for so long that its preview would have expired, so that a first sweep does not deploy years of them.
func (r *repo) wantsPreview(pull forge.PullRequest, now time.Time) bool {
	return slices.ContainsFunc(r.blueprints, func(b namedBlueprint) bool {
		lifetime, _ := b.Lifetime(0) // the default is always allowed
		return b.skipReason(pull) == "" && now.Sub(pull.UpdatedAt) < lifetime
	})
}
