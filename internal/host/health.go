package host

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"postern.dev/postern/internal/watch"
	"postern.dev/postern/kubeclient"
)

// watchHealth knows which of a process's watches are failing, and since when.
type watchHealth struct {
	metrics *metrics
	base    watch.Options

	mu      sync.Mutex
	failing map[*failure]bool
}

type failure struct {
	subject string
	since   time.Time
	cause   error
}

func newWatchHealth(metrics *metrics, options Options) *watchHealth {
	return &watchHealth{metrics: metrics, base: watch.Options{Log: options.Log, IdleTimeout: options.IdleTimeout}, failing: map[*failure]bool{}}
}

// options are for one watch, which counts until ctx ends.
func (w *watchHealth) options(ctx context.Context, resource kubeclient.Resource) watch.Options {
	report := w.track(ctx, "the watch on "+resource.Plural)
	options := w.base
	options.Observe = func(state watch.State, err error) {
		report(err)
		if state != watch.Heard {
			w.metrics.watchStates.WithLabelValues(resource.Kind, string(state)).Inc()
		}
		if state == watch.Heard || state == watch.Listed || state == watch.Relisted {
			w.metrics.watchHeard.WithLabelValues(resource.Kind).SetToCurrentTime()
		}
	}
	return options
}

// track gives the function to tell of each success or failure of subject, until ctx ends.
func (w *watchHealth) track(ctx context.Context, subject string) func(error) {
	f := &failure{subject: subject}
	report := func(err error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if err == nil || ctx.Err() != nil {
			delete(w.failing, f)
			return
		}
		if !w.failing[f] {
			w.failing[f], f.since = true, time.Now()
		}
		f.cause = err
	}
	context.AfterFunc(ctx, func() { report(nil) })
	return report
}

func (w *watchHealth) failingFor(tolerated time.Duration) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	var problems []error
	for f := range w.failing {
		if age := time.Since(f.since); age >= tolerated {
			problems = append(problems, fmt.Errorf("%s has been failing for %s: %w", f.subject, age.Round(time.Second), f.cause))
		}
	}
	slices.SortFunc(problems, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) })
	return errors.Join(problems...)
}
