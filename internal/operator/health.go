package operator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"postern.dev/postern/internal/kube/watch"
	"postern.dev/postern/kubeclient"
)

// steadyAfter is how long a connection must last, if no event arrives on it, for its watch to count as recovered.
const steadyAfter = 10 * time.Second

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
	// connected is when the failing watch last connected. If it fails again within steadyAfter, since stays as it is.
	connected time.Time
}

func newWatchHealth(metrics *metrics, base watch.Options) *watchHealth {
	return &watchHealth{metrics: metrics, base: base, failing: map[*failure]bool{}}
}

// options gives the options for one watch, whose health is tracked until ctx ends.
func (w *watchHealth) options(ctx context.Context, resource kubeclient.Resource) watch.Options {
	report := w.track(ctx, "the watch on "+resource.Plural)
	options := w.base
	options.Observe = func(state watch.State, err error) {
		report(state, err)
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
func (w *watchHealth) track(ctx context.Context, subject string) func(watch.State, error) {
	f := &failure{subject: subject}
	report := func(state watch.State, err error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if err == nil || ctx.Err() != nil {
			f.connected = time.Time{}
			// The apiserver accepts a watch first, and may then fail it every time.
			if w.failing[f] && (state == watch.Connected || state == watch.Reconnected) {
				f.connected = time.Now()
			}
			delete(w.failing, f)
			return
		}
		if !w.failing[f] && time.Since(f.connected) >= steadyAfter {
			f.since = time.Now()
		}
		w.failing[f] = true
		f.cause = err
	}
	context.AfterFunc(ctx, func() { report("", nil) })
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
