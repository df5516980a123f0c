package item

import (
	"bytes"
	"context"
	"fmt"
	"strings"

	"postern.dev/postern/capability"
	"postern.dev/postern/internal/kube/watch"
)

// Watch serves [capability.Env.WatchStore].
func (s *Items) Watch(ctx context.Context, prefix string) (<-chan capability.ItemEvent, error) {
	events := make(chan capability.ItemEvent)
	started := make(chan error, 1)
	go func() {
		defer close(events)
		s.backend.follow(ctx, func(err error) { started <- err }, func(event capability.ItemEvent) {
			if !strings.HasPrefix(event.Item.Key, prefix) {
				return
			}
			event.Item.Value = bytes.Clone(event.Item.Value)
			select {
			case events <- event:
			case <-ctx.Done():
			}
		})
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("watch the store: %w", err)
	}
	return events, nil
}

func (c clusterBackend) follow(ctx context.Context, started func(error), deliver func(capability.ItemEvent)) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)

	listed := false
	observe := func(state watch.State, err error) {
		switch {
		case state == watch.Listed:
			listed = true
			started(nil)
		case err != nil && !listed:
			fail(err)
		}
	}
	err := c.store.Follow(ctx, c.owner, watch.Options{Observe: observe}, func(item capability.Item, deleted bool) {
		if listed {
			deliver(capability.ItemEvent{Item: item, Deleted: deleted})
		}
	})
	if !listed {
		started(err)
	}
}

func (o *overlay) follow(ctx context.Context, started func(error), deliver func(capability.ItemEvent)) {
	next := o.history.Len()
	started(nil)
	o.history.Follow(ctx, next, deliver)
}
