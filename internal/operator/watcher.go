package operator

import (
	"context"
	"sync"
	"time"

	"postern.dev/postern/capability"
	"postern.dev/postern/internal/operator/binding"
	"postern.dev/postern/internal/operator/lease"
	"postern.dev/postern/internal/operator/reconcile"
	"postern.dev/postern/internal/operator/schedule"
)

const (
	leaseName = "watcher"
	// scheduleSuffix makes the store owner of a capability's schedules, which its own Clear cannot reach.
	scheduleSuffix = ".schedules"
	// callTimeout frees the lane of a callback that hangs on something which honours its context.
	callTimeout = 5 * time.Minute
)

// Lead holds the watches and fires the schedules whenever this process has the
// lease, until ctx ends.
func (h *Operator) Lead(ctx context.Context) error {
	report := h.watches.track(ctx, "the watcher's lease")
	h.lease().Lead(ctx, func(ctx context.Context) {
		h.metrics.leading.Set(1)
		defer h.metrics.leading.Set(0)
		var running sync.WaitGroup
		for _, g := range h.runtimes {
			for _, t := range g.schedules {
				running.Go(func() { g.keepTime(ctx, t) })
			}
		}
		h.Reconciler().Watch(ctx, h.watches.options)
		running.Wait()
	}, func(err error) { report("", err) })
	return nil
}

func (h *Operator) lease() lease.Lease {
	return lease.Lease{Client: h.options.Client, Module: h.module.name, Name: leaseName, Duration: h.options.LeaseDuration, Log: h.options.Log}
}

// Reconciler gives the bindings that are not for admission.
func (h *Operator) Reconciler() *reconcile.Reconciler {
	r := &reconcile.Reconciler{Client: h.options.Client}
	for _, g := range h.runtimes {
		for _, b := range g.bindings {
			if !b.Action.Admits() {
				r.Handlers = append(r.Handlers, g.handler(b))
			}
		}
	}
	return r
}

func (g *capabilityRuntime) handler(b bound) *reconcile.Handler {
	log := g.log.With("binding", b.Position, "action", b.Action, "kind", b.Resource.Kind)
	return &reconcile.Handler{
		Source: b.Source, Owner: g.owner, Action: b.Action, Order: g.order, Rule: b.Rule, Matcher: b.Matcher, Owns: b.Owns, Log: log,
		Call: func(ctx context.Context, notice binding.Notice) error {
			log := log.With("namespace", notice.Object.GetNamespace(), "name", notice.Object.GetName())
			ctx, cancel := context.WithTimeout(ctx, callTimeout)
			defer cancel()
			env, err := g.prepare(ctx, log, false)
			if err != nil {
				return err
			}
			return g.call(ctx, b.Action, log, func(ctx context.Context) error { return b.Notify(ctx, env, notice) })
		},
	}
}

func (g *capabilityRuntime) progress() capability.Store {
	return g.host.shelf.Of(g.Name + scheduleSuffix)
}

// keepTime fires one schedule until it has finished or ctx ends.
func (g *capabilityRuntime) keepTime(ctx context.Context, t timed) {
	for {
		claim, err := g.fire(ctx, t)
		// The cap bounds what a change of the clock can cost.
		wait := min(claim.Next.Sub(g.host.options.Now()), time.Minute)
		if err != nil && claim.Due.IsZero() {
			wait = retryInterval
			if ctx.Err() == nil {
				g.log.WarnContext(ctx, "schedule not claimed, retrying", "schedule", t.Name, "error", err)
			}
		} else if claim.Next.IsZero() {
			return
		}
		if !sleep(ctx, wait) {
			return
		}
	}
}

// fire runs a schedule if it can claim a due time. With one claimed, an error is the callback's.
func (g *capabilityRuntime) fire(ctx context.Context, t timed) (schedule.Claim, error) {
	log := g.log.With("schedule", t.Name)
	env, err := g.prepare(ctx, log, false)
	if err != nil {
		return schedule.Claim{}, err
	}
	claim, err := t.claims.Claim(ctx, g.progress(), g.host.options.Now())
	if err != nil || claim.Due.IsZero() {
		return claim, err
	}
	return claim, g.call(ctx, "schedule", log, func(ctx context.Context) error { return t.Run(ctx, env, claim.Due) })
}
