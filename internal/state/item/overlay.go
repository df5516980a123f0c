package item

import (
	"bytes"
	"context"
	"slices"
	"strconv"
	"sync"

	"postern.dev/postern/capability"
	"postern.dev/postern/internal/kube/watch"
)

// An overlay keeps writes in memory, over a backend that it only reads.
type overlay struct {
	under backend // nil stands for an empty backend

	mu      sync.Mutex
	written map[string]capability.Item // an item without a Version was deleted
	writes  int
	history watch.History[capability.ItemEvent]
}

func (o *overlay) load(ctx context.Context, key string, fresh bool) (capability.Item, error) {
	o.mu.Lock()
	item, written := o.written[key]
	o.mu.Unlock()
	if written || o.under == nil {
		item.Value = bytes.Clone(item.Value)
		return item, nil
	}
	return o.under.load(ctx, key, fresh)
}

func (o *overlay) list(ctx context.Context) (items []capability.Item, err error) {
	if o.under != nil {
		if items, err = o.under.list(ctx); err != nil {
			return nil, err
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	items = slices.DeleteFunc(items, func(item capability.Item) bool {
		_, written := o.written[item.Key]
		return written
	})
	for _, item := range o.written {
		if item.Version != "" {
			item.Value = bytes.Clone(item.Value)
			items = append(items, item)
		}
	}
	return items, nil
}

func (o *overlay) save(_ context.Context, item capability.Item) (string, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.writes++
	next := item
	next.Value = bytes.Clone(item.Value)
	next.Version = "unstored-" + strconv.Itoa(o.writes)
	return next.Version, o.swap(item, next)
}

func (o *overlay) remove(_ context.Context, item capability.Item) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.swap(item, capability.Item{})
}

func (o *overlay) swap(expected, next capability.Item) error {
	if current, written := o.written[expected.Key]; written && current.Version != expected.Version {
		return errConflict
	}
	o.written[expected.Key] = next
	if next.Version == "" {
		o.history.Add(capability.ItemEvent{Item: expected, Deleted: true})
	} else {
		o.history.Add(capability.ItemEvent{Item: next})
	}
	return nil
}
