package kubeclient

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

const (
	defaultWatchTimeout = 10 * time.Minute
	// Bookmarks come about once a minute, so this is two missed ones.
	defaultIdleTimeout = 150 * time.Second
)

// ErrWatchIdle ends a watch that has been silent for its IdleTimeout.
var ErrWatchIdle = errors.New("the watch went silent")

// WatchOptions narrow a watch and say where it starts.
type WatchOptions struct {
	LabelSelector string
	FieldSelector string
	// ResourceVersion is a list's or the last event's. Without it, what exists arrives first, as additions.
	ResourceVersion string
	// Timeout is when the apiserver ends the watch. The default is 10 minutes.
	Timeout time.Duration
	// IdleTimeout is how much silence means a dead connection. The default is 150 s.
	IdleTimeout time.Duration
	// OnConnect, if set, is called once the apiserver has accepted the watch.
	OnConnect func()
}

// An Event is Added, Modified, Deleted or Bookmark. A bookmark's object holds only a resourceVersion.
type Event[T metav1.Object] struct {
	Type   watch.EventType
	Object T
}

// Watch yields the events of one connection, until the apiserver ends it or
// after an error. IsResourceExpired or IsGone on that error means: list again.
func (c Collection[T]) Watch(ctx context.Context, options WatchOptions) iter.Seq2[Event[T], error] {
	return func(yield func(Event[T], error) bool) {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		idleTimeout := cmp.Or(options.IdleTimeout, defaultIdleTimeout)
		silence := time.AfterFunc(idleTimeout, func() { cancel(ErrWatchIdle) })
		defer silence.Stop()

		err := c.stream(ctx, options, func(event Event[T]) bool {
			silence.Stop() // a slow consumer is not a silent server
			defer silence.Reset(idleTimeout)
			return yield(event, nil)
		})
		if err != nil {
			yield(Event[T]{}, cmp.Or(context.Cause(ctx), err))
		}
	}
}

func (c Collection[T]) stream(ctx context.Context, options WatchOptions, deliver func(Event[T]) bool) error {
	path, err := c.resource.Path(c.namespace)
	if err != nil {
		return err
	}
	response, err := c.client.sendWithRetries(ctx, Request{
		Path:   path,
		Header: http.Header{"Accept": {c.accept("PartialObjectMetadata")}},
		Query: nonEmpty(map[string]string{
			"watch":               "1",
			"allowWatchBookmarks": "true",
			"labelSelector":       options.LabelSelector,
			"fieldSelector":       options.FieldSelector,
			"resourceVersion":     options.ResourceVersion,
			"timeoutSeconds":      strconv.Itoa(max(1, int(cmp.Or(options.Timeout, defaultWatchTimeout)/time.Second))),
		}),
	})
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if err := ErrorFrom(response); err != nil {
		return err
	}
	if options.OnConnect != nil {
		options.OnConnect()
	}
	for decoder := json.NewDecoder(response.Body); ; {
		event, err := c.nextEvent(decoder)
		if errors.Is(err, errWatchEnded) {
			return nil
		}
		if err != nil || !deliver(event) {
			return err
		}
	}
}

var errWatchEnded = errors.New("the watch ended")

func (c Collection[T]) nextEvent(decoder *json.Decoder) (Event[T], error) {
	var wire struct {
		Type   watch.EventType `json:"type"`
		Object json.RawMessage `json:"object"`
	}
	if err := decoder.Decode(&wire); errors.Is(err, io.EOF) {
		return Event[T]{}, errWatchEnded
	} else if err != nil {
		return Event[T]{}, c.client.unreachable(err)
	}
	if wire.Type == watch.Error { // how a 410 arrives inside a 200
		var refusal apierrors.StatusError
		if err := json.Unmarshal(wire.Object, &refusal.ErrStatus); err != nil {
			return Event[T]{}, fmt.Errorf("decode a watch's error: %w", err)
		}
		return Event[T]{}, &refusal
	}
	object, err := c.decode(wire.Object)
	return Event[T]{Type: wire.Type, Object: object}, err
}
