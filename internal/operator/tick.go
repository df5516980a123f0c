package operator

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"postern.dev/postern/internal/operator/lease"
	"postern.dev/postern/internal/operator/reconcile"
)

// tickReserve is the part of a tick's time that is kept for releasing the lease and answering.
const tickReserve = 10

// A Deed is one thing that a tick did, or tried to do.
type Deed struct {
	Subject, Action string
	Err             error
}

// Reconcile stands in for the watches where nothing stays up. It does nothing
// while a watcher, or another tick, has the lease.
func (h *Host) Reconcile(ctx context.Context) ([]Deed, error) {
	r := h.Reconciler()
	if len(r.Handlers) == 0 {
		return nil, nil
	}
	if deadline, bounded := ctx.Deadline(); bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline.Add(-time.Until(deadline)/tickReserve))
		defer cancel()
	}
	var results []reconcile.Result
	var passErr error
	err := h.lease().Try(ctx, func(ctx context.Context) { results, passErr = r.Pass(ctx) })
	if errors.Is(err, lease.ErrHeld) {
		return nil, nil
	}
	return summarise(r.Handlers, results), errors.Join(err, passErr)
}

// summarise gives a deed per failure, and one per handler for the rest.
func summarise(handlers []*reconcile.Handler, results []reconcile.Result) (deeds []Deed) {
	done := map[*reconcile.Handler]int{}
	for _, result := range results {
		if v := verdictOf(result.Err); v == succeeded || v == postponed {
			done[result.Handler]++
		} else {
			deeds = append(deeds, Deed{Subject: result.Object, Action: string(result.Handler.Action), Err: result.Err})
		}
	}
	for _, handler := range handlers {
		if count := done[handler]; count > 0 {
			deeds = append(deeds, Deed{Subject: fmt.Sprintf("%s (%d)", handler.Resource.Plural, count), Action: string(handler.Action)})
		}
	}
	return deeds
}

// FireSchedules runs, side by side, each schedule whose due time it can claim.
func (h *Host) FireSchedules(ctx context.Context) ([]Deed, error) {
	type outcome struct {
		Deed
		fired bool
	}
	var outcomes []*outcome
	var running sync.WaitGroup
	for _, g := range h.guests {
		for _, t := range g.schedules {
			o := &outcome{Deed: Deed{Subject: g.Name + "/" + t.Name, Action: "fired"}}
			outcomes = append(outcomes, o)
			running.Go(func() {
				claim, err := g.fire(ctx, t)
				o.fired, o.Err = !claim.Due.IsZero(), err
			})
		}
	}
	running.Wait()
	var deeds []Deed
	var failures error
	for _, o := range outcomes {
		if o.fired {
			deeds = append(deeds, o.Deed)
		} else if o.Err != nil {
			failures = errors.Join(failures, fmt.Errorf("schedule %s: %w", o.Subject, o.Err))
		}
	}
	return deeds, failures
}

// SweepStore removes expired items.
func (h *Host) SweepStore(ctx context.Context) ([]Deed, error) {
	removed, err := h.shelf.Sweep(ctx)
	if removed == 0 {
		return nil, err
	}
	return []Deed{{Subject: fmt.Sprintf("items (%d)", removed), Action: "expired"}}, err
}
