package operator

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"postern.dev/postern/capability"
	"postern.dev/postern/internal/operator/binding"
	"postern.dev/postern/internal/state/item"
	"postern.dev/postern/kubeclient"
)

var (
	errPanicked = errors.New("the callback panicked; the log has the stack")
	errNoRetry  = errors.New("the callback returned RetryAfter, which only Reconcile and Finalize can")
)

// A capabilityRuntime is one capability in one process.
type capabilityRuntime struct {
	*checked
	host  *Operator
	items *item.Items
	log   *slog.Logger

	ready    atomic.Bool
	starting *semaphore.Weighted
	// rehearsed holds what the ready hooks wrote when a dry run came first.
	rehearsed *item.Items
}

func newGuest(h *Operator, c *checked) *capabilityRuntime {
	g := &capabilityRuntime{checked: c, host: h, items: h.shelf.Of(c.Name), log: h.options.Log.With("capability", c.Name), starting: semaphore.NewWeighted(1)}
	g.ready.Store(len(c.ReadyHooks) == 0)
	return g
}

func (g *capabilityRuntime) env(log *slog.Logger) capability.Env {
	return capability.Env{Owner: g.owner, Store: g.items, Client: g.host.options.Client, Log: log, Now: g.host.options.Now}
}

// dryEnv gives an Env that writes only to items.
func (g *capabilityRuntime) dryEnv(log *slog.Logger, items *item.Items) capability.Env {
	env := g.env(log)
	env.Store, env.Client = items, env.Client.DryRun()
	return env
}

// prepare gives the Env of a callback, once the ready hooks have run.
func (g *capabilityRuntime) prepare(ctx context.Context, log *slog.Logger, dryRun bool) (capability.Env, error) {
	if !dryRun {
		return g.env(log), g.ensureReady(ctx)
	}
	items, err := g.rehearse(ctx)
	if err != nil {
		return capability.Env{}, err
	}
	return g.dryEnv(log, items.DryRun()), nil
}

func (g *capabilityRuntime) ensureReady(ctx context.Context) error {
	if g.ready.Load() {
		return nil
	}
	if err := g.starting.Acquire(ctx, 1); err != nil {
		return fmt.Errorf("wait for the ready hook: %w", err)
	}
	defer g.starting.Release(1)
	if g.ready.Load() {
		return nil
	}
	if err := g.host.shelf.Check(ctx); err != nil {
		g.log.WarnContext(ctx, "capability not ready", "error", err)
		return err
	}
	err := g.runReadyHooks(ctx, g.env(g.log))
	g.ready.Store(err == nil)
	return err
}

// rehearse gives the store as a dry run should find it. If the ready hooks have
// not run yet, they do so on a dry run too, since this request must write nothing.
func (g *capabilityRuntime) rehearse(ctx context.Context) (*item.Items, error) {
	items := g.items
	if g.host.offline {
		items = item.InMemory(g.host.options.Now)
	}
	if g.ready.Load() {
		return items, nil
	}
	if err := g.starting.Acquire(ctx, 1); err != nil {
		return nil, fmt.Errorf("wait for the ready hook: %w", err)
	}
	defer g.starting.Release(1)
	if g.rehearsed == nil && !g.ready.Load() {
		items := items.DryRun()
		if err := g.runReadyHooks(ctx, g.dryEnv(g.log, items)); err != nil {
			return nil, err
		}
		g.rehearsed = items
	}
	if g.ready.Load() {
		return items, nil
	}
	return g.rehearsed, nil
}

func (g *capabilityRuntime) runReadyHooks(ctx context.Context, env capability.Env) error {
	for _, hook := range g.ReadyHooks {
		if err := g.call(ctx, "ready", g.log, func(ctx context.Context) error { return hook(ctx, env) }); err != nil {
			return fmt.Errorf("ready hook: %w", err)
		}
	}
	return nil
}

// call runs a user's code: it recovers a panic, logs a failure and counts the outcome.
func (g *capabilityRuntime) call(ctx context.Context, action binding.Action, log *slog.Logger, callback func(context.Context) error) error {
	began := time.Now()
	err := guard(g.host.readers.Attach(ctx), log, callback)
	if verdictOf(err) == postponed && action != binding.Reconcile && action != binding.Finalize {
		err = errNoRetry
	}
	v := verdictOf(err)
	g.host.metrics.observe(g.Name, action, v, time.Since(began))
	if (v == failed || v == timedOut) && !errors.Is(ctx.Err(), context.Canceled) {
		log.ErrorContext(ctx, "callback failed", "error", err)
	}
	return err
}

// guard turns a panic into an error. It shows only the runtime's own values, as
// any other could hold a Secret's data.
func guard(ctx context.Context, log *slog.Logger, callback func(context.Context) error) (err error) {
	defer func() {
		value := recover()
		if value == nil {
			return
		}
		cause := fmt.Sprintf("a value of type %T", value)
		if known, ok := value.(runtime.Error); ok {
			cause = known.Error()
		}
		log.ErrorContext(ctx, "callback panicked", "panic", cause, "stack", string(debug.Stack()))
		err = errPanicked
	}()
	return callback(ctx)
}

// subscribe serves the capability's subscriptions from one watch, until ctx ends.
func (g *capabilityRuntime) subscribe(ctx context.Context) {
	if len(g.Subscriptions) == 0 || ctx.Err() != nil {
		return
	}
	_ = g.host.shelf.Follow(ctx, g.Name, g.host.watches.options(ctx, kubeclient.ConfigMaps), func(item capability.Item, deleted bool) {
		_ = g.publish(ctx, item, deleted) // a failure has been logged, and is not retried
	})
}

func (g *capabilityRuntime) publish(ctx context.Context, item capability.Item, deleted bool) (failures error) {
	for _, subscription := range g.Subscriptions {
		if !strings.HasPrefix(item.Key, subscription.Prefix) {
			continue
		}
		change := binding.ItemChange{Key: item.Key, Value: append([]byte{}, item.Value...), Version: item.Version, ExpiresAt: item.ExpiresAt, Deleted: deleted}
		log := g.log.With("binding", subscription.Position, "key", item.Key)
		failures = errors.Join(failures, g.call(ctx, "subscribe", log, func(ctx context.Context) error {
			return subscription.Notify(ctx, g.env(log), change)
		}))
	}
	return failures
}
