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

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/operator/binding"
	"postern.dev/postern/internal/state/cache"
	"postern.dev/postern/internal/state/item"
	"postern.dev/postern/kubeclient"
)

const (
	sweepInterval = time.Minute
	retryInterval = time.Second
)

// Options are what a Host runs on. All are optional.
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

// A Operator calls a module's capabilities in one process.
type Operator struct {
	module   *Module
	options  Options
	offline  bool
	shelf    *item.Store
	metrics  *metrics
	watches  *watchHealth
	runtimes []*capabilityRuntime
	readers  binding.Readers
	mirrors  []*mirror
}

// New starts nothing. Without [Host.Run], mirrors read through and ready hooks
// run on first use.
func New(module *Module, options Options) (*Operator, error) {
	offline := options.Client == nil
	options, err := options.withDefaults()
	if err != nil {
		return nil, err
	}
	h := &Operator{
		offline: offline,
		module:  module,
		options: options,
		shelf:   item.NewStore(item.Options{Client: options.Client, Module: module.name, Cache: options.Cache, Now: options.Now}),
		metrics: newMetrics(options.Metrics),
		readers: binding.Readers{},
	}
	h.watches = newWatchHealth(h.metrics, options)
	for _, c := range module.capabilities {
		h.runtimes = append(h.runtimes, newGuest(h, c))
		for _, declared := range c.Mirrors {
			m := &mirror{Source: c.mirrors[declared], client: options.Client}
			h.mirrors, h.readers[declared] = append(h.mirrors, m), m
		}
		for _, collector := range c.Metrics {
			if err := options.Metrics.Register(collector); err != nil {
				return nil, fault.Invalid.Errorf("capability %q: Exports: %w", c.Name, err)
			}
		}
	}
	return h, nil
}

func (o Options) withDefaults() (_ Options, err error) {
	o.LeaseDuration, o.Log = cmp.Or(o.LeaseDuration, 15*time.Second), cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	if o.Now == nil {
		o.Now = time.Now
	}
	if o.Metrics == nil {
		o.Metrics = prometheus.NewRegistry()
	}
	if o.Client == nil { // with no token, it never dials
		o.Client, err = kubeclient.New(kubeclient.Config{Server: "cluster.invalid", TokenSource: func(context.Context) (string, time.Time, error) {
			return "", time.Time{}, kubeclient.ErrNoCluster
		}})
	}
	return o, err
}

// Run does what every replica must, until ctx ends: it keeps the mirrors, runs
// the ready hooks, serves subscriptions and removes expired items.
func (h *Operator) Run(ctx context.Context) error {
	var running sync.WaitGroup
	for _, m := range h.mirrors {
		running.Go(func() { m.run(ctx, h.watches) })
	}
	for _, g := range h.runtimes {
		running.Go(func() {
			for g.ensureReady(ctx) != nil && sleep(ctx, retryInterval) {
			}
			g.subscribe(ctx)
		})
	}
	for !h.offline && sleep(ctx, sweepInterval) {
		if _, err := h.shelf.Sweep(ctx); err != nil && ctx.Err() == nil {
			h.options.Log.WarnContext(ctx, "store not swept", "error", err)
		}
	}
	running.Wait()
	<-ctx.Done()
	return nil
}

// Ready fails until every mirror is filled and every ready hook has succeeded.
func (h *Operator) Ready(context.Context) error {
	var problems []error
	for _, m := range h.mirrors {
		problems = append(problems, m.synced())
	}
	for _, g := range h.runtimes {
		if !g.ready.Load() { // the hook's own error could hold anything, and anyone may read this one
			problems = append(problems, fmt.Errorf("capability %s is not ready; the log says why", g.Name))
		}
	}
	return errors.Join(problems...)
}

// Fresh fails while any watch is failing.
func (h *Operator) Fresh(context.Context) error { return h.watches.failingFor(0) }

// Live fails once a watch has been failing for longer than tolerated.
func (h *Operator) Live(context.Context) error { return h.watches.failingFor(h.options.Tolerance) }

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}
