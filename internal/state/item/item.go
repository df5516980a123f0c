// Package item keeps what capabilities store, one ConfigMap for each item, with
// Redis as a cache. Every write is a compare-and-swap. Start at [Items].
package item

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"

	"postern.dev/postern/capability"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/state"
)

// The limits of an item, in bytes.
const (
	MaxKey   = 1 << 10
	MaxValue = 256 << 10
)

// itemWriters is how many items a bulk operation writes at once.
const itemWriters = 8

var (
	errItemMissing  = fault.NotFound.Wrap(capability.ErrNotFound)
	errItemConflict = fault.Conflict.Wrap(capability.ErrConflict)
)

// An itemBackend keeps one owner's items, expired or not. An item without a
// Version is absent. A write fails with errItemConflict unless the key is still
// at the item's Version.
type itemBackend interface {
	load(ctx context.Context, key string, fresh bool) (capability.Item, error)
	list(ctx context.Context) ([]capability.Item, error)
	save(ctx context.Context, item capability.Item) (version string, err error)
	remove(ctx context.Context, item capability.Item) error
}

// Items is one owner's [capability.Store].
type Items struct {
	backend itemBackend
	now     func() time.Time
}

// DryRun gives a view that reads through but keeps its writes to itself, so
// that a callback reaches the verdict that it would have reached.
func (s *Items) DryRun() *Items {
	return &Items{backend: &itemOverlay{under: s.backend}, now: s.now}
}

// InMemory gives an empty store that lives only in memory.
func InMemory(now func() time.Time) *Items {
	return &Items{backend: &itemOverlay{}, now: now}
}

// Get implements [capability.Store].
func (s *Items) Get(ctx context.Context, key string) (capability.Item, error) {
	return s.get(ctx, key, false)
}

// GetFresh implements [capability.Store].
func (s *Items) GetFresh(ctx context.Context, key string) (capability.Item, error) {
	return s.get(ctx, key, true)
}

func (s *Items) get(ctx context.Context, key string, fresh bool) (capability.Item, error) {
	if err := checkItem(key, nil); err != nil {
		return capability.Item{}, err
	}
	item, err := s.backend.load(ctx, key, fresh)
	if err == nil && !s.live(item) {
		err = errItemMissing
	}
	if err != nil {
		return capability.Item{}, fmt.Errorf("read item %q: %w", key, err)
	}
	return item, nil
}

// List implements [capability.Store].
func (s *Items) List(ctx context.Context, prefix string) ([]capability.Item, error) {
	items, err := s.backend.list(ctx)
	if err != nil {
		return nil, fmt.Errorf("list items: %w", err)
	}
	items = slices.DeleteFunc(items, func(item capability.Item) bool {
		return !s.live(item) || !strings.HasPrefix(item.Key, prefix)
	})
	slices.SortFunc(items, func(a, b capability.Item) int { return strings.Compare(a.Key, b.Key) })
	return items, nil
}

// Set implements [capability.Store].
func (s *Items) Set(ctx context.Context, key string, value []byte, ttl time.Duration) (capability.Item, error) {
	return s.put(ctx, key, value, ttl, func(capability.Item) bool { return true })
}

// Create implements [capability.Store].
func (s *Items) Create(ctx context.Context, key string, value []byte, ttl time.Duration) (capability.Item, error) {
	return s.put(ctx, key, value, ttl, func(current capability.Item) bool { return !s.live(current) })
}

// CompareAndSwap implements [capability.Store].
func (s *Items) CompareAndSwap(ctx context.Context, read capability.Item, value []byte, ttl time.Duration) (capability.Item, error) {
	return s.put(ctx, read.Key, value, ttl, func(current capability.Item) bool {
		return s.live(current) && current.Version == read.Version
	})
}

func (s *Items) put(ctx context.Context, key string, value []byte, ttl time.Duration, replaces func(current capability.Item) bool) (capability.Item, error) {
	if err := checkItem(key, value); err != nil {
		return capability.Item{}, err
	}
	if ttl < 0 {
		return capability.Item{}, fault.Invalid.Errorf("write item %q: the time to live, %s, is negative", key, ttl)
	}
	item := capability.Item{Key: key, Value: append([]byte{}, value...)}
	err := s.change(ctx, key, replaces, func(current capability.Item) (err error) {
		if item.Version = current.Version; ttl != capability.Forever {
			item.ExpiresAt = s.now().Add(ttl).UTC()
		}
		item.Version, err = s.backend.save(ctx, item)
		return err
	})
	if err != nil {
		return capability.Item{}, fmt.Errorf("write item %q: %w", key, err)
	}
	return item, nil
}

// Delete implements [capability.Store].
func (s *Items) Delete(ctx context.Context, key string) error {
	return s.delete(ctx, key, func(capability.Item) bool { return true })
}

// CompareAndDelete implements [capability.Store].
func (s *Items) CompareAndDelete(ctx context.Context, read capability.Item) error {
	return s.delete(ctx, read.Key, func(current capability.Item) bool {
		return s.live(current) && current.Version == read.Version
	})
}

func (s *Items) delete(ctx context.Context, key string, removes func(current capability.Item) bool) error {
	if err := checkItem(key, nil); err != nil {
		return err
	}
	err := s.change(ctx, key, removes, func(current capability.Item) error {
		if current.Version == "" {
			return nil
		}
		return s.backend.remove(ctx, current)
	})
	if err != nil {
		return fmt.Errorf("delete item %q: %w", key, err)
	}
	return nil
}

// Clear implements [capability.Store].
func (s *Items) Clear(ctx context.Context) error {
	items, err := s.backend.list(ctx)
	if err != nil {
		return fmt.Errorf("list items: %w", err)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(itemWriters)
	for _, item := range items {
		group.Go(func() error { return s.Delete(ctx, item.Key) })
	}
	return group.Wait()
}

// change writes over the key's current item if that is allowed, and decides
// again when another writer got in between. Reading first is also what keeps a
// newer format from being overwritten.
func (s *Items) change(ctx context.Context, key string, allowed func(capability.Item) bool, write func(current capability.Item) error) error {
	for attempt := 0; ; attempt++ {
		current, err := s.backend.load(ctx, key, true)
		if err != nil {
			return err
		}
		if !allowed(current) {
			return errItemConflict
		}
		if err := write(current); !errors.Is(err, errItemConflict) {
			return err
		}
		if err := state.Backoff(ctx, attempt); err != nil {
			return fmt.Errorf("others wrote first %d times: %w", attempt+1, err)
		}
	}
}

func (s *Items) live(item capability.Item) bool {
	return item.Version != "" && !itemExpired(item, s.now())
}

func itemExpired(item capability.Item, now time.Time) bool {
	return !item.ExpiresAt.IsZero() && !now.Before(item.ExpiresAt)
}

func checkItem(key string, value []byte) error {
	switch {
	case key == "" || !utf8.ValidString(key):
		return fault.Invalid.Errorf("an item's key must be text, and not empty")
	case len(key) > MaxKey:
		return fault.TooLarge.Errorf("the key %.40q... has %d bytes, and the limit is %d", key, len(key), MaxKey)
	case len(value) > MaxValue:
		return fault.TooLarge.Errorf("the value of item %q is over the limit of %d KiB", key, MaxValue>>10)
	}
	return nil
}
