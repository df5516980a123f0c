package operator

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/util/wait"

	"postern.dev/postern/capability"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/operator/binding"
	"postern.dev/postern/internal/state/item"
	"postern.dev/postern/kubeclient"
)

var (
	errPanicked = errors.New("the callback panicked; the log has the stack")
	errNoRetry  = errors.New("the callback returned RetryAfter, which only Reconcile and Finalize can")
)

// A capabilityRuntime is one capability in one process. It runs the ready
// hooks before anything else, and gives each callback its Env.
type capabilityRuntime struct {
	spec    *spec
	env     capability.Env
	store   *item.Store
	readers binding.Readers
	metrics *metrics
	offline bool
	// dryRunBase is what dry runs read: the capability's items, or none if there is no cluster.
	dryRunBase *item.Items

	ready    atomic.Bool
	starting *semaphore.Weighted // held while the ready hooks run
	// dryRunReady is dryRunBase with the ready hooks' writes, if a dry run came before they had run for real.
	dryRunReady *item.Items
}

func newRuntime(c *spec, env capability.Env, store *item.Store, readers binding.Readers, m *metrics, offline bool) *capabilityRuntime {
	items := store.Of(c.name)
	env.Store = items
	if offline {
		items = item.InMemory(env.Now)
	}
	r := &capabilityRuntime{
		spec: c, env: env, store: store, readers: readers, metrics: m, offline: offline,
		dryRunBase: items, starting: semaphore.NewWeighted(1),
	}
	r.ready.Store(len(c.declared.ReadyHooks) == 0)
	return r
}

// run tries the ready hooks until they succeed, and then serves the subscriptions from one watch until ctx ends.
func (r *capabilityRuntime) run(ctx context.Context, health *watchHealth) {
	err := wait.PollUntilContextCancel(ctx, retryInterval, true, func(ctx context.Context) (bool, error) {
		return r.ensureReady(ctx) == nil, nil
	})
	if err != nil || len(r.spec.declared.Subscriptions) == 0 {
		return
	}
	_ = r.store.Follow(ctx, r.spec.name, health.options(ctx, kubeclient.ConfigMaps), func(item capability.Item, deleted bool) {
		_ = r.publish(ctx, item, deleted) // a failure has been logged, and is not retried
	})
}

func (r *capabilityRuntime) publish(ctx context.Context, item capability.Item, deleted bool) (failures error) {
	for _, subscription := range r.spec.declared.Subscriptions {
		if !strings.HasPrefix(item.Key, subscription.Prefix) {
			continue
		}
		env := r.envWith("binding", subscription.Position, "key", item.Key)
		err := r.call(ctx, "subscribe", env, func(ctx context.Context) error { return subscription.Notify(ctx, binding.Item(item), deleted) })
		failures = errors.Join(failures, err)
	}
	return failures
}

// envWith gives an Env whose log has further attributes.
func (r *capabilityRuntime) envWith(attributes ...any) capability.Env {
	env := r.env
	env.Log = env.Log.With(attributes...)
	return env
}

// prepare waits for the ready hooks, and gives env as an admission callback is to see it.
func (r *capabilityRuntime) prepare(ctx context.Context, env capability.Env, dryRun bool) (capability.Env, error) {
	if !dryRun {
		return env, r.ensureReady(ctx)
	}
	// A dry run must write nothing, so if the ready hooks have not run yet, they get a dry run too, whose writes it sees.
	items := r.dryRunBase
	err := r.unlessReady(ctx, func() error {
		if r.dryRunReady == nil {
			written := items.DryRun()
			if err := r.runReadyHooks(ctx, dryRunEnv(r.env, written)); err != nil {
				return err
			}
			r.dryRunReady = written
		}
		items = r.dryRunReady
		return nil
	})
	return dryRunEnv(env, items.DryRun()), err
}

// dryRunEnv gives an Env whose client writes nothing, and whose store is items.
func dryRunEnv(env capability.Env, items *item.Items) capability.Env {
	env.Store = items
	env.Client = env.Client.DryRun()
	return env
}

// ensureReady runs the ready hooks, unless they have succeeded before.
func (r *capabilityRuntime) ensureReady(ctx context.Context) error {
	return r.unlessReady(ctx, func() error {
		if err := r.store.Check(ctx); err != nil {
			r.env.Log.WarnContext(ctx, "capability not ready", "error", err)
			return err
		}
		err := r.runReadyHooks(ctx, r.env)
		r.ready.Store(err == nil)
		return err
	})
}

// unlessReady calls start, one caller at a time, unless the ready hooks have succeeded.
func (r *capabilityRuntime) unlessReady(ctx context.Context, start func() error) error {
	if r.ready.Load() {
		return nil
	}
	if err := r.starting.Acquire(ctx, 1); err != nil {
		return fmt.Errorf("wait for the ready hook: %w", err)
	}
	defer r.starting.Release(1)

	if r.ready.Load() {
		return nil
	}
	return start()
}

func (r *capabilityRuntime) runReadyHooks(ctx context.Context, env capability.Env) error {
	for _, hook := range r.spec.declared.ReadyHooks {
		if err := r.call(ctx, "ready", env, hook); err != nil {
			return fmt.Errorf("ready hook: %w", err)
		}
	}
	return nil
}

// call invokes a callback outside admission, logs a failure and counts the verdict.
func (r *capabilityRuntime) call(ctx context.Context, action binding.Action, env capability.Env, callback binding.Func) error {
	began := time.Now()
	err := r.invoke(ctx, env, callback)
	if verdictOf(err) == postponed && action != binding.Reconcile && action != binding.Finalize {
		err = errNoRetry
	}

	verdict := verdictOf(err)
	r.metrics.observe(r.spec.name, action, verdict, time.Since(began))
	if (verdict == failed || verdict == timedOut) && !errors.Is(ctx.Err(), context.Canceled) {
		env.Log.ErrorContext(ctx, "callback failed", "error", err)
	}
	return err
}

// invoke runs a user's code, with its Env and the mirrors in its context.
func (r *capabilityRuntime) invoke(ctx context.Context, env capability.Env, callback binding.Func) (err error) {
	defer fault.Recover(failOnPanic(ctx, env.Log, &err))
	if ctx.Value(binding.ReadersKey{}) == nil { // a check brings its own
		ctx = context.WithValue(ctx, binding.ReadersKey{}, r.readers)
	}
	return callback(context.WithValue(ctx, binding.EnvKey{}, env))
}

// failOnPanic logs a callback's panic, and makes it the callback's error.
func failOnPanic(ctx context.Context, log *slog.Logger, err *error) func(*fault.Panic) {
	return func(p *fault.Panic) {
		p.Log(ctx, log, "callback panicked")
		*err = errPanicked
	}
}
