package operator

import (
	"context"
	"sync"
	"time"

	"postern.dev/postern/capability"
	"postern.dev/postern/internal/fault/retry"
	"postern.dev/postern/internal/operator/binding"
	"postern.dev/postern/internal/operator/reconcile"
	"postern.dev/postern/internal/operator/schedule"
)

const (
	leaseName = "watcher"
	// scheduleSuffix follows a capability's name in the store owner of its schedules' progress, so that its own Clear leaves that alone.
	scheduleSuffix = ".schedules"
	// callTimeout keeps a callback that hangs from holding up its queue for ever, if it honours its context.
	callTimeout = 5 * time.Minute
)

// Lead holds the watches and fires the schedules whenever this process has the lease, until ctx ends.
func (o *Operator) Lead(ctx context.Context) error {
	report := o.health.track(ctx, "the watcher's lease")
	o.lease.Lead(ctx, o.lead, func(err error) { report("", err) })
	return nil
}

func (o *Operator) lead(ctx context.Context) {
	o.metrics.leading.Set(1)
	defer o.metrics.leading.Set(0)

	var running sync.WaitGroup
	for _, r := range o.runtimes {
		for _, s := range r.spec.schedules {
			running.Go(func() { r.runSchedule(ctx, s) })
		}
	}
	o.Reconciler().Watch(ctx, o.health.options)
	running.Wait()
}

// Reconciler gives the Watch, Reconcile and Finalize bindings, ready to run.
func (o *Operator) Reconciler() *reconcile.Reconciler {
	var handlers []*reconcile.Handler
	for _, r := range o.runtimes {
		for _, b := range r.spec.bindings {
			if !b.Action.Admits() {
				handlers = append(handlers, r.handler(b))
			}
		}
	}
	return reconcile.New(o.options.Client, handlers)
}

func (r *capabilityRuntime) handler(b binding.Binding) *reconcile.Handler {
	env := r.envWith("binding", b.Source.Position, "action", b.Action, "kind", b.Source.Resource.Kind)
	call := func(ctx context.Context, event binding.Event) error {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		if err := r.ensureReady(ctx); err != nil {
			return err
		}

		env := env
		env.Log = env.Log.With("namespace", event.Object.GetNamespace(), "name", event.Object.GetName())
		return r.call(ctx, b.Action, env, func(ctx context.Context) error { return b.Notify(ctx, event) })
	}
	return &reconcile.Handler{
		Resource: b.Source.Resource, Namespaces: b.Source.ListIn(), Action: b.Action, Rule: b.Rule, Matcher: b.Matcher, Owns: b.Owns,
		Owner: r.spec.owner, FormerFinalizers: r.spec.declared.FormerFinalizers, Order: r.spec.order, Call: call, Log: env.Log,
	}
}

// progress is the store in which the capability's schedules claim their due times.
func (r *capabilityRuntime) progress() capability.Store {
	return r.store.Of(r.spec.name + scheduleSuffix)
}

// runSchedule fires one schedule at each due time, until it has finished or ctx ends.
func (r *capabilityRuntime) runSchedule(ctx context.Context, s *schedule.Schedule) {
	for {
		claim, err := r.fire(ctx, s)
		pause := min(claim.Next.Sub(r.env.Now()), time.Minute) // so that a change of the clock is noticed within a minute
		switch {
		case ctx.Err() != nil:
			return
		case err != nil && claim.Due.IsZero():
			pause = retryInterval
			r.env.Log.WarnContext(ctx, "schedule not claimed, retrying", "schedule", s.Declared.Name, "error", err)
		case claim.Next.IsZero():
			return
		}

		if retry.Pause(ctx, pause) != nil {
			return
		}
	}
}

// fire runs a schedule if it can claim a due time. If the claim has one, an error is the callback's.
func (r *capabilityRuntime) fire(ctx context.Context, s *schedule.Schedule) (schedule.Claim, error) {
	if err := r.ensureReady(ctx); err != nil {
		return schedule.Claim{}, err
	}
	claim, err := s.Claim(ctx, r.progress(), r.env.Now())
	if err != nil || claim.Due.IsZero() {
		return claim, err
	}
	env := r.envWith("schedule", s.Declared.Name)
	return claim, r.call(ctx, "schedule", env, func(ctx context.Context) error { return s.Declared.Run(ctx, claim.Due) })
}
