// Package watch keeps up with a collection through disconnects, silence, 410
// and 429, and delivers what was missed, deletions included. Start at [Follow];
// a [Cache] keeps what it delivers in memory.
package watch

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"postern.dev/postern/internal/fault/retry"
	"postern.dev/postern/kubeclient"
)

const (
	firstPause = 100 * time.Millisecond
	maxPause   = 15 * time.Second
)

// A ChangeType says what happened to an object.
type ChangeType = watch.EventType

// The types of change.
const (
	Added    = watch.Added
	Modified = watch.Modified
	Deleted  = watch.Deleted
)

// A Change is what happened to one object. Its objects are shared: copy before editing.
type Change[T metav1.Object] struct {
	Type ChangeType
	// Object is the last known state when the type is Deleted.
	Object T
	// Old is set when the type is Modified.
	Old T
	// Initial marks what the first list found.
	Initial bool
}

// A State is something that happened to a watch itself.
type State string

// The states, as logs and metrics name them.
const (
	Listed      State = "listed" // the first list has been delivered
	Relisted    State = "relisted"
	Connected   State = "connected"
	Reconnected State = "reconnected"
	Heard       State = "heard" // an event or a bookmark arrived
	ListFailed  State = "list_failed"
	WatchFailed State = "watch_failed"
)

// Options narrow a watch and observe it.
type Options struct {
	LabelSelector string
	// IdleTimeout is the silence after which the watch reconnects; see [kubeclient.WatchOptions].
	IdleTimeout time.Duration
	// Log, if set, is told of connects, relists and failures.
	Log *slog.Logger
	// Observe, if set, is called with each state, and with the error if it is a failure.
	Observe func(State, error)
}

// Follow lists the collection, then delivers each change in order, one at a
// time, until ctx ends. It returns only then, with the context's cause.
func Follow[T metav1.Object](ctx context.Context, collection kubeclient.Collection[T], options Options, deliver func(Change[T])) error {
	f := follower[T]{collection: collection, options: options, deliver: deliver, known: map[types.NamespacedName]T{}}
	f.log = cmp.Or(options.Log, slog.New(slog.DiscardHandler)).With("kind", collection.Resource().Kind)

	for pause := firstPause; ; pause = min(2*pause, maxPause) {
		started := time.Now()
		err := f.connect(ctx)
		if f.heard || time.Since(started) > maxPause {
			pause = firstPause
		}
		wait := pause/2 + rand.N(pause/2)
		if seconds, asked := apierrors.SuggestsClientDelay(err); asked {
			wait = max(wait, time.Duration(seconds)*time.Second)
		}
		if retry.Pause(ctx, wait) != nil {
			return context.Cause(ctx)
		}
	}
}

type follower[T metav1.Object] struct {
	collection kubeclient.Collection[T]
	options    Options
	deliver    func(Change[T])
	log        *slog.Logger

	known             map[types.NamespacedName]T
	version           string // where to resume; empty when a list is needed
	listed, connected bool   // at any time so far
	accepted, heard   bool   // the latest connection was accepted, and an event arrived on it
}

// connect lists if it must, then follows one connection to its end.
func (f *follower[T]) connect(ctx context.Context) error {
	f.accepted, f.heard = false, false
	if f.version == "" {
		if err := f.list(ctx); err != nil {
			f.report(ctx, ListFailed, err)
			return err
		}
	}
	err := f.stream(ctx)
	switch {
	case apierrors.IsResourceExpired(err), apierrors.IsGone(err),
		apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge): // etcd was restored
		f.version = ""
	case errors.Is(err, kubeclient.ErrWatchIdle) && f.accepted:
		f.log.DebugContext(ctx, "watch silent, reconnecting")
	case err != nil:
		f.report(ctx, WatchFailed, err)
	}
	return err
}

func (f *follower[T]) list(ctx context.Context) error {
	page, err := f.snapshot(ctx)
	if err != nil {
		return err
	}
	present := make(map[types.NamespacedName]bool, len(page.Items))
	for _, object := range page.Items {
		present[keyOf(object)] = true
	}
	for key, object := range f.known {
		if !present[key] {
			f.remove(object)
		}
	}
	for _, object := range page.Items {
		f.put(object)
	}
	f.version = page.ResourceVersion
	f.report(ctx, firstOrAgain(&f.listed, Listed, Relisted), nil)
	return nil
}

// snapshot reads every page into one. What has not changed is the object that is known already,
// so that listing again does not hold the collection in memory twice.
func (f *follower[T]) snapshot(ctx context.Context) (kubeclient.Page[T], error) {
	var objects []T
	for options := (kubeclient.ListOptions{LabelSelector: f.options.LabelSelector}); ; {
		page, err := f.collection.List(ctx, options)
		if err != nil {
			return page, err
		}
		for _, object := range page.Items {
			known, ok := f.known[keyOf(object)]
			if ok && known.GetUID() == object.GetUID() && known.GetResourceVersion() == object.GetResourceVersion() {
				object = known
			}
			objects = append(objects, object)
		}
		if page.Continue == "" {
			page.Items = objects
			return page, nil
		}
		options.Continue = page.Continue
	}
}

func (f *follower[T]) stream(ctx context.Context) error {
	for event, err := range f.collection.Watch(ctx, kubeclient.WatchOptions{
		LabelSelector:   f.options.LabelSelector,
		ResourceVersion: f.version,
		IdleTimeout:     f.options.IdleTimeout,
		OnConnect: func() {
			f.accepted = true
			f.report(ctx, firstOrAgain(&f.connected, Connected, Reconnected), nil)
		},
	}) {
		if err != nil {
			return err
		}
		f.version = event.Object.GetResourceVersion()
		f.heard = true
		switch event.Type {
		case Added, Modified:
			f.put(event.Object)
		case Deleted:
			f.remove(event.Object)
		}
		f.report(ctx, Heard, nil)
	}
	return nil
}

func (f *follower[T]) put(object T) {
	old, existed := f.known[keyOf(object)]
	if existed && old.GetUID() != object.GetUID() { // deleted and made again while nobody watched
		f.remove(old)
		existed = false
	}
	f.known[keyOf(object)] = object
	switch {
	case !existed:
		f.deliver(Change[T]{Type: Added, Object: object, Initial: !f.listed})
	case old.GetResourceVersion() != object.GetResourceVersion():
		f.deliver(Change[T]{Type: Modified, Object: object, Old: old})
	}
}

func (f *follower[T]) remove(object T) {
	delete(f.known, keyOf(object))
	f.deliver(Change[T]{Type: Deleted, Object: object})
}

func (f *follower[T]) report(ctx context.Context, state State, err error) {
	switch {
	case ctx.Err() != nil:
		return
	case err != nil:
		f.log.WarnContext(ctx, "watch failed, retrying", "state", state, "error", err)
	case state != Heard:
		f.log.InfoContext(ctx, "watch "+string(state), "objects", len(f.known))
	}
	if f.options.Observe != nil {
		f.options.Observe(state, err)
	}
}

func firstOrAgain(happened *bool, first, again State) State {
	if *happened {
		return again
	}
	*happened = true
	return first
}

func keyOf(object metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
}
