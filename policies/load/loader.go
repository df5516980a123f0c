package load

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/util/wait"

	"postern.dev/postern/internal/state/cache"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/bundle"
	"postern.dev/postern/policies/stored"
)

const (
	// DefaultRefresh is how often remote sources are asked for news.
	DefaultRefresh = time.Minute
	// inRequestTimeout is the most that a request spends on freshness.
	inRequestTimeout = 2 * time.Second
)

// Options say what a Loader loads, and how. All are optional.
type Options struct {
	// Sources default to [bundle.DefaultSource].
	Sources      []string
	Token        bundle.Token
	Verification bundle.Verification
	Settings     policies.Settings
	Refresh      time.Duration
	// Cluster is the source [stored.Address]. It must be set if Sources name that, and only then.
	Cluster *stored.Source
	// SelfCheckOneIn is [policies.SelfCheck.OneIn] for each set.
	SelfCheckOneIn int
	// InRequest is for a process that is frozen between calls: Current checks what is due, and Run is not needed.
	InRequest bool

	// Notify gets the notices that each new set brings. By default they are logged.
	Notify func(policies.Notices)

	Cache   *cache.Cache
	Log     *slog.Logger
	Metrics prometheus.Registerer
	Now     func() time.Time
}

// A Loader keeps a set up to date. A source that breaks leaves its last good content serving.
type Loader struct {
	options Options
	metrics *loaderMetrics
	current atomic.Pointer[policies.Set]
	status  atomic.Pointer[Status]
	objects atomic.Pointer[Objects]

	polling sync.Mutex
	sources []*bundle.Source
	cluster clusterState
	// serving has each source's bundle in the current set.
	serving []*bundle.Bundle
	// refused is the revision that last failed to compile, so that it is not compiled at every poll.
	refused    string
	refusedErr error
}

// New reads and compiles every source, and fails if one of them has nothing good to serve.
func New(ctx context.Context, options Options) (*Loader, error) {
	options.Refresh = cmp.Or(options.Refresh, DefaultRefresh)
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	if options.Now == nil {
		options.Now = time.Now
	}
	if len(options.Sources) == 0 {
		options.Sources = []string{bundle.DefaultSource}
	}
	options.Sources = slices.DeleteFunc(slices.Clone(options.Sources), func(text string) bool { return text == bundle.NoSource })
	options.Settings.CompileCache = new(policies.CompileCache)
	l := &Loader{options: options}
	for i, text := range options.Sources {
		if text == stored.Address && options.Cluster != nil {
			continue
		}
		source, err := bundle.NewSource(text, bundle.Options{
			Token: options.Token, Verification: options.Verification,
			Refresh: options.Refresh, Cache: options.Cache, Now: options.Now, Keep: isRead,
		})
		if err != nil {
			return nil, err
		}
		if !slices.Contains(options.Sources[:i], text) {
			l.sources = append(l.sources, source)
		}
	}
	l.metrics = newLoaderMetrics()
	err := l.Reload(ctx)
	if l.current.Load() == nil {
		return nil, err
	}
	return l, l.metrics.register(options.Metrics)
}

// Current gives the set to judge a request by.
func (l *Loader) Current(ctx context.Context) *policies.Set {
	if l.options.InRequest && l.polling.TryLock() {
		defer l.polling.Unlock()
		ctx, cancel := context.WithTimeout(ctx, freshnessBudget(ctx))
		defer cancel()
		_ = l.refresh(ctx, false) // Status reports it
	}
	return l.current.Load()
}

// freshnessBudget leaves most of a request's time to its policies.
func freshnessBudget(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return min(inRequestTimeout, time.Until(deadline)/3)
	}
	return inRequestTimeout
}

// Run reloads as sources change, until ctx ends.
func (l *Loader) Run(ctx context.Context) error {
	var watches sync.WaitGroup
	defer watches.Wait()
	if l.options.Cluster != nil {
		watches.Go(func() { l.options.Cluster.Watch(ctx) })
	}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		l.polling.Lock()
		defer l.polling.Unlock()
		_ = l.refresh(ctx, false) // Status reports it
	}, min(l.options.Refresh, bundle.LocalRefresh)/2)
	return nil
}

// Reload checks every source now.
func (l *Loader) Reload(ctx context.Context) error {
	l.polling.Lock()
	defer l.polling.Unlock()
	return l.refresh(ctx, true)
}

func (l *Loader) refresh(ctx context.Context, all bool) error {
	var polls sync.WaitGroup
	polled := l.options.Cluster != nil // which knows by itself what is due
	if polled {
		polls.Go(func() { l.pollCluster(ctx) })
	}
	for _, source := range l.sources {
		if all || source.Due() {
			polled = true
			polls.Go(func() { source.Poll(ctx) })
		}
	}
	polls.Wait()
	if !polled && !all {
		return nil
	}
	compileErr := l.compile(ctx)
	errs := []error{compileErr, l.cluster.err}
	for _, source := range l.sources {
		errs = append(errs, source.Err)
	}
	err := errors.Join(errs...)
	l.publish(compileErr, err)
	return err
}

// compile swaps in the latest bundles. If they do not compile together, one broken
// source must not hold the others back, so each change is then tried by itself.
func (l *Loader) compile(ctx context.Context) error {
	if l.options.Cluster != nil && l.cluster.latest == nil {
		return nil
	}
	latest := make([]*bundle.Bundle, len(l.sources))
	for i, source := range l.sources {
		if source.Latest == nil {
			return nil
		}
		latest[i] = source.Latest
	}
	current := l.current.Load()
	switch wanted := l.revision(latest); {
	case current != nil && wanted == current.Revision:
		return nil
	case wanted == l.refused:
		return l.refusedErr
	}
	defer l.options.Settings.CompileCache.Sweep()
	err := l.activate(ctx, latest)
	if err == nil {
		l.refused = ""
		return nil
	}
	l.refused, l.refusedErr = l.revision(latest), err
	if current != nil && l.revision(l.serving) != current.Revision { // the cluster has changed too
		_ = l.activate(ctx, l.serving)
	}
	for i, source := range l.sources {
		if current != nil && source.Latest != l.serving[i] && len(l.sources) > 1 {
			trial := slices.Clone(l.serving)
			trial[i] = source.Latest
			_ = l.activate(ctx, trial) // the error is the one that is returned
		}
	}
	return err
}

func (l *Loader) activate(ctx context.Context, bundles []*bundle.Bundle) error {
	set, err := l.compileWithCluster(bundles)
	if err != nil {
		return err
	}
	before := l.current.Swap(set)
	l.serving = bundles
	for i, source := range l.sources {
		if bundles[i] == source.Latest {
			source.Share(ctx)
		}
	}
	if len(bundles) == 1 && l.options.Cluster == nil {
		bundles[0].Release() // only a change to another source would have it compiled again
	}
	l.metrics.loaded(set, l.options.Now())
	l.notify(before, set)
	if before != nil {
		l.options.Log.Info("policies reloaded", "revision", set.Revision, "policies", len(set.Policies))
	}
	if len(set.Policies) == 0 && len(l.sources) > 0 {
		l.options.Log.Warn("the policy sources hold no policy that is in force", "revision", set.Revision)
	}
	return nil
}
