package operator

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"postern.dev/postern/internal/fault/retry"
	"postern.dev/postern/internal/operator/lease"
	"postern.dev/postern/internal/operator/reconcile"
	"postern.dev/postern/internal/state"
)

// tickReserve is the time that a tick keeps for releasing the lease and answering.
const tickReserve = 3 * time.Second

// Reconcile reconciles every object once, in place of the watches, where no
// process stays up. It does nothing while a watcher, or another tick, has the lease.
func (o *Operator) Reconcile(ctx context.Context) ([]state.Action, error) {
	reconciler := o.Reconciler()
	if len(reconciler.Handlers) == 0 {
		return nil, nil
	}
	ctx, cancel := retry.WithReserve(ctx, tickReserve)
	defer cancel()

	var results []reconcile.ObjectResult
	var resyncErr error
	err := o.lease.Try(ctx, func(ctx context.Context) { results, resyncErr = reconciler.Resync(ctx) })
	if errors.Is(err, lease.ErrHeld) {
		return nil, nil
	}
	return summarise(reconciler.Handlers, results), errors.Join(err, resyncErr)
}

// summarise gives an action for each failure, and one for each handler that counts its other objects.
func summarise(handlers []*reconcile.Handler, results []reconcile.ObjectResult) (actions []state.Action) {
	done := map[*reconcile.Handler]int{}
	for _, result := range results {
		if v := verdictOf(result.Err); v == succeeded || v == postponed {
			done[result.Handler]++
		} else {
			actions = append(actions, state.NewAction(result.Object, string(result.Handler.Action), result.Err))
		}
	}
	for _, handler := range handlers {
		if count := done[handler]; count > 0 {
			actions = append(actions, state.NewAction(fmt.Sprintf("%s (%d)", handler.Resource.Plural, count), string(handler.Action), nil))
		}
	}
	return actions
}

// FireSchedules runs, side by side, each schedule whose due time it can claim.
func (o *Operator) FireSchedules(ctx context.Context) ([]state.Action, error) {
	type outcome struct {
		subject string
		fired   bool
		err     error
	}
	var outcomes []*outcome
	var running sync.WaitGroup
	for _, r := range o.runtimes {
		for _, s := range r.spec.schedules {
			result := &outcome{subject: r.spec.name + "/" + s.Declared.Name}
			outcomes = append(outcomes, result)
			running.Go(func() {
				claim, err := r.fire(ctx, s)
				result.fired, result.err = !claim.Due.IsZero(), err
			})
		}
	}
	running.Wait()

	var actions []state.Action
	var failures error
	for _, result := range outcomes {
		if result.fired {
			actions = append(actions, state.NewAction(result.subject, "fired", result.err))
		} else if result.err != nil {
			failures = errors.Join(failures, fmt.Errorf("schedule %s: %w", result.subject, result.err))
		}
	}
	return actions, failures
}

// SweepStore removes expired items.
func (o *Operator) SweepStore(ctx context.Context) ([]state.Action, error) {
	removed, err := o.store.Sweep(ctx)
	if removed == 0 {
		return nil, err
	}
	return []state.Action{state.NewAction(fmt.Sprintf("items (%d)", removed), "expired", nil)}, err
}
