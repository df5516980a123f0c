// Package operator runs a module's capabilities. [Load] checks what they declare,
// and gives a [Module], which says what an install needs for them. [New] makes
// the [Operator] that calls them; start there.
//
// Callbacks are reached from admission (admission.go), from the replica that
// holds the watches (watcher.go), or from a tick (tick.go).
package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"postern.dev/postern/capability"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/retry"
	"postern.dev/postern/internal/kube/watch"
	"postern.dev/postern/internal/operator/binding"
	"postern.dev/postern/internal/operator/lease"
	"postern.dev/postern/internal/state/cache"
	"postern.dev/postern/internal/state/item"
	"postern.dev/postern/kubeclient"
)

const (
	sweepInterval        = time.Minute
	retryInterval        = time.Second
	defaultLeaseDuration = 15 * time.Second
)

// Options are what an Operator runs on. All are optional.
type Options struct {
	// Without a Client, dry runs get an empty store, and everything else that needs the cluster fails.
	Client  *kubeclient.Client
	Cache   *cache.Cache
	Log     *slog.Logger
	Metrics prometheus.Registerer
	Now     func() time.Time

	// LeaseDuration is how long a silent watcher keeps the watches.
	LeaseDuration time.Duration
	// IdleTimeout is the silence after which a watch reconnects.
	IdleTimeout time.Duration
	// Tolerance is how long a watch may fail before the process is not live.
	Tolerance time.Duration
}

// An Operator calls a module's capabilities in one process.
type Operator struct {
	options  Options
	offline  bool
	store    *item.Store
	lease    lease.Lease
	metrics  *metrics
	health   *watchHealth
	runtimes []*capabilityRuntime
	mirrors  []*mirror
}

// New starts nothing. Without [Operator.Run], mirrors read from the cluster and ready hooks run on first use.
func New(module *Module, given Options) (*Operator, error) {
	options, err := given.withDefaults()
	if err != nil {
		return nil, err
	}
	o := &Operator{
		options: options,
		offline: given.Client == nil,
		store:   item.NewStore(item.Options{Client: options.Client, Module: module.name, Cache: options.Cache, Now: options.Now}),
		lease:   lease.Lease{Client: options.Client, Module: module.name, Name: leaseName, Duration: options.LeaseDuration, Log: options.Log},
		metrics: newMetrics(options.Metrics),
	}
	o.health = newWatchHealth(o.metrics, watch.Options{Log: options.Log, IdleTimeout: options.IdleTimeout})

	readers := binding.Readers{} // shared, since one capability may read a mirror that another declared
	for _, c := range module.capabilities {
		env := capability.Env{Owner: c.owner, Client: options.Client, Log: options.Log.With("capability", c.name), Now: options.Now}
		o.runtimes = append(o.runtimes, newRuntime(c, env, o.store, readers, o.metrics, o.offline))

		for _, declared := range c.declared.Mirrors {
			m := newMirror(c.mirrors[declared], options.Client)
			o.mirrors = append(o.mirrors, m)
			readers[declared] = m
		}
		for _, collector := range c.declared.Metrics {
			if err := options.Metrics.Register(collector); err != nil {
				return nil, fault.Invalid.Errorf("capability %q: Exports: %w", c.name, err)
			}
		}
	}
	return o, nil
}

func (o Options) withDefaults() (_ Options, err error) {
	o.LeaseDuration = cmp.Or(o.LeaseDuration, defaultLeaseDuration)
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	if o.Now == nil {
		o.Now = time.Now
	}
	if o.Metrics == nil {
		o.Metrics = prometheus.NewRegistry()
	}
	if o.Client == nil { // a client that cannot get a token fails every call before it dials
		noToken := func(context.Context) (string, time.Time, error) { return "", time.Time{}, kubeclient.ErrNoCluster }
		o.Client, err = kubeclient.New(kubeclient.Config{Server: "cluster.invalid", TokenSource: noToken})
	}
	return o, err
}

// Run does what every replica must, until ctx ends: it keeps the mirrors fresh,
// runs the ready hooks, serves subscriptions and removes expired items.
func (o *Operator) Run(ctx context.Context) error {
	var running sync.WaitGroup
	for _, m := range o.mirrors {
		for _, objects := range m.caches {
			running.Go(func() { objects.Run(ctx, o.health.options(ctx, m.source.Resource)) })
		}
	}
	for _, r := range o.runtimes {
		running.Go(func() { r.run(ctx, o.health) })
	}

	for retry.Pause(ctx, sweepInterval) == nil {
		if _, err := o.store.Sweep(ctx); err != nil && !o.offline && ctx.Err() == nil {
			o.options.Log.WarnContext(ctx, "store not swept", "error", err)
		}
	}
	running.Wait()
	return nil
}

// Ready fails until every mirror is filled and every ready hook has succeeded.
func (o *Operator) Ready(context.Context) error {
	var problems []error
	for _, m := range o.mirrors {
		problems = append(problems, m.checkListed())
	}
	for _, r := range o.runtimes {
		if !r.ready.Load() { // the hook's own error could hold anything, and anyone may read this one
			problems = append(problems, fmt.Errorf("capability %s is not ready; the log says why", r.spec.name))
		}
	}
	return errors.Join(problems...)
}

// Fresh fails while any watch is failing.
func (o *Operator) Fresh(context.Context) error { return o.health.failingFor(0) }

// Live fails once a watch has been failing for longer than tolerated.
func (o *Operator) Live(context.Context) error { return o.health.failingFor(o.options.Tolerance) }
