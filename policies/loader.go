package policies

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

	"postern.dev/postern/internal/state/cache"
)

const (
	// DefaultRefresh is how often remote sources are asked for news.
	DefaultRefresh = time.Minute
	// localRefresh is the same for files.
	localRefresh = time.Second
	// inRequestTimeout is the most that a request spends on freshness.
	inRequestTimeout = 2 * time.Second
)

// Options say what a Loader loads, and how. All are optional.
type Options struct {
	// Sources default to [DefaultSource].
	Sources      []string
	Token        Token
	Verification Verification
	Limits       Limits
	Refresh      time.Duration
	// InRequest is for a process that is frozen between calls: Current checks what is due, and Run is not needed.
	InRequest bool

	Cache   *cache.Cache
	Log     *slog.Logger
	Metrics prometheus.Registerer
	Now     func() time.Time
}

// A Loader keeps a set up to date. A source that breaks leaves its last good content serving.
type Loader struct {
	options Options
	metrics *loaderMetrics
	current atomic.Pointer[Set]
	status  atomic.Pointer[Status]

	polling sync.Mutex
	feeds   []*feed
	// refused is the revision that last failed to compile, so that it is not compiled at every poll.
	refused    string
	refusedErr error
}

// Load reads and compiles every source, and fails if one of them has nothing good to serve.
func Load(ctx context.Context, options Options) (*Loader, error) {
	options.Refresh = cmp.Or(options.Refresh, DefaultRefresh)
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	if options.Now == nil {
		options.Now = time.Now
	}
	if len(options.Sources) == 0 {
		options.Sources = []string{DefaultSource}
	}
	l := &Loader{options: options}
	for i, text := range options.Sources {
		s, err := parseSource(text, options.Token)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(options.Sources[:i], text) {
			l.feeds = append(l.feeds, &feed{source: s, options: &l.options})
		}
	}
	l.metrics = newLoaderMetrics()
	if err := l.Reload(ctx); l.current.Load() == nil {
		return nil, err
	}
	return l, l.metrics.register(options.Metrics)
}

// Current gives the set to judge a request by.
func (l *Loader) Current(ctx context.Context) *Set {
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
	ticker := time.NewTicker(min(l.options.Refresh, localRefresh) / 2)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
			l.polling.Lock()
			_ = l.refresh(ctx, false) // Status reports it
			l.polling.Unlock()
		}
	}
}

// Reload checks every source now.
func (l *Loader) Reload(ctx context.Context) error {
	l.polling.Lock()
	defer l.polling.Unlock()
	return l.refresh(ctx, true)
}

func (l *Loader) refresh(ctx context.Context, all bool) error {
	var polls sync.WaitGroup
	polled := false
	for _, f := range l.feeds {
		if all || f.due(l.options.Now()) {
			polled = true
			polls.Go(func() { f.poll(ctx) })
		}
	}
	if polls.Wait(); !polled {
		return nil
	}
	compileErr := l.compile(ctx)
	errs := []error{compileErr}
	for _, f := range l.feeds {
		errs = append(errs, f.err)
	}
	err := errors.Join(errs...)
	l.publish(compileErr, err)
	return err
}

// compile swaps in the latest bundles. If they do not compile together, one broken
// source must not hold the others back, so each change is then tried by itself.
func (l *Loader) compile(ctx context.Context) error {
	latest := make([]*Bundle, len(l.feeds))
	for i, f := range l.feeds {
		if latest[i] = f.latest; f.latest == nil {
			return nil
		}
	}
	current := l.current.Load()
	switch wanted := revision(latest); {
	case current != nil && wanted == current.Revision:
		return nil
	case wanted == l.refused:
		return l.refusedErr
	}
	err := l.activate(ctx, latest)
	if err == nil {
		l.refused = ""
		return nil
	}
	l.refused, l.refusedErr = revision(latest), err
	for i, f := range l.feeds {
		if current != nil && f.latest != f.serving && len(l.feeds) > 1 {
			trial := make([]*Bundle, len(l.feeds))
			for j, other := range l.feeds {
				trial[j] = other.serving
			}
			trial[i] = f.latest
			_ = l.activate(ctx, trial) // err has said it all
		}
	}
	return err
}

func (l *Loader) activate(ctx context.Context, bundles []*Bundle) error {
	set, err := Compile(l.options.Limits, bundles...)
	if err != nil {
		return err
	}
	reloaded := l.current.Swap(set) != nil
	for i, f := range l.feeds {
		if f.serving = bundles[i]; f.serving == f.latest {
			f.share(ctx)
		}
	}
	if l.metrics.loaded(set, l.options.Now()); reloaded {
		l.options.Log.Info("policies reloaded", "revision", set.Revision, "policies", len(set.Policies))
	}
	if len(set.Policies) == 0 {
		l.options.Log.Warn("the policy sources hold no constraint and no package with deny, warn or patch", "revision", set.Revision)
	}
	return nil
}
