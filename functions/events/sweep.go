package events

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/forge"
	"postern.dev/postern/internal/state/record"
)

// How long after its last change a waiting pull request is read at every sweep.
// After that it takes a change, or hundreds of forgotten ones would use up the rate limit.
const attentionSpan = 24 * time.Hour

// sweep leaves a hint wherever a delivery seems to have been lost. Being absent
// from the listing is only a hint too: it takes a visit's "closed" to tear down.
func (d *Driver) sweep(ctx context.Context, repo *repo) (swept bool, actions []functions.Action, err error) {
	defer d.survive(ctx, repo.key.String(), &actions)
	if claimed, err := d.claimSweep(ctx, repo); err != nil || !claimed {
		return false, nil, err
	}
	// Half the time is for the wishes that are already stored.
	ctx, cancel := context.WithTimeout(ctx, timeLeft(ctx)/2)
	defer cancel()
	missed, err := d.findMissed(ctx, repo)
	if err != nil {
		return true, []functions.Action{action(repo.key.String(), "sweep", err)}, nil
	}
	for _, number := range missed {
		if _, err := d.hint(ctx, repo, number); err != nil {
			actions = append(actions, action(wishKey(repo.key, number), "sweep", err))
		}
		if ctx.Err() != nil {
			break
		}
	}
	return true, actions, nil
}

// claimSweep lets one of all processes sweep a repo in each interval.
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
	if _, err = d.sweeps.Put(ctx, last); errors.Is(err, record.ErrStale) {
		return false, nil
	}
	return err == nil, err
}

func (d *Driver) findMissed(ctx context.Context, repo *repo) ([]int, error) {
	open, err := repo.forge.OpenPullRequests(ctx, repo.name)
	if err != nil {
		return nil, err
	}
	page, err := d.wishesOf(ctx, repo)
	if err != nil {
		return nil, err
	}
	environments, err := d.options.Environments.Recorded(ctx, preview.Query{Repo: repo.name, Live: true})
	if err != nil {
		return nil, err
	}

	// Everything known is suspect, until the listing shows it open and unchanged.
	missed, wishes := map[int]bool{}, map[int]wish{}
	for _, record := range page.Records {
		wishes[record.Value.Number], missed[record.Value.Number] = record.Value, !record.Value.Pull.Closed
	}
	for _, e := range environments {
		if e.PR != 0 && slices.ContainsFunc(repo.recipes, func(r recipe) bool { return r.Name == e.Blueprint }) {
			missed[e.PR] = true
		}
	}
	now := d.options.Now()
	for _, pull := range open {
		if w, known := wishes[pull.Number]; known {
			denialOutdated := func(p pullRequest) bool { return d.deniedByOldPolicies(ctx, p) }
			missed[pull.Number] = w.Rules != repo.rules || w.behind(pull, now) || repo.stillWants(pull, now) && w.anyPreview(denialOutdated)
		} else {
			missed[pull.Number] = repo.stillWants(pull, now)
		}
	}
	// A further hint would only cut short the wait of a wish that is being retried.
	maps.DeleteFunc(missed, func(number int, suspect bool) bool { return !suspect || wishes[number].undecided() })
	return slices.Sorted(maps.Keys(missed)), nil
}

// behind reports whether a pull request may have moved on in a way that matters.
func (w wish) behind(pull forge.PullRequest, now time.Time) bool {
	waiting := w.has(awaitingApproval, awaitingCheck, checkFailed)
	if waiting && (now.Sub(pull.UpdatedAt) < attentionSpan || !pull.UpdatedAt.Equal(w.Pull.UpdatedAt)) {
		return true
	}
	pull.UpdatedAt = w.Pull.UpdatedAt // any comment moves it, even Postern's
	return digest(pull) != digest(w.Pull)
}

// stillWants leaves out a pull request that has been idle for so long that its
// preview would have expired, so that a first sweep does not deploy years of them.
func (r *repo) stillWants(pull forge.PullRequest, now time.Time) bool {
	return slices.ContainsFunc(r.recipes, func(recipe recipe) bool {
		lifetime, _ := recipe.Lifetime(0) // the default is always allowed
		return recipe.skips(pull) == "" && now.Sub(pull.UpdatedAt) < lifetime
	})
}
