// Package item keeps what capabilities store, one ConfigMap for each item, with
// Redis as a cache. Every write is a compare-and-swap. A [Store] holds all of a
// module's items; start at [Items], which is one capability's part of it.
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
	"postern.dev/postern/internal/fault/retry"
)

// The limits of an item, in bytes.
const (
	MaxKey   = 1 << 10
	MaxValue = 256 << 10
)

// bulkWriters is how many items a bulk operation writes at once.
const bulkWriters = 8

var (
	errNotFound = fault.NotFound.Wrap(capability.ErrNotFound)
	errConflict = fault.Conflict.Wrap(capability.ErrConflict)
)

// A backend keeps one owner's items, expired or not. An item without a
// Version is absent. A write fails with errConflict unless the key is still
// at the item's Version.
type backend interface {
	load(ctx context.Context, key string, fresh bool) (capability.Item, error)
	list(ctx context.Context) ([]capability.Item, error)
	save(ctx context.Context, item capability.Item) (version string, err error)
	remove(ctx context.Context, item capability.Item) error
	// follow delivers each change until ctx ends. It calls started once: with nil when no later change can be missed, or with why not.
	follow(ctx context.Context, started func(error), deliver func(capability.ItemEvent))
}

// Items is one owner's [capability.Store].
type Items struct {
	backend backend
	now     func() time.Time
}

// DryRun gives a view that reads these items but keeps its writes in memory,
// so that a callback on a dry run decides as it would on a real one.
func (s *Items) DryRun() *Items {
	return &Items{backend: &overlay{under: s.backend, written: map[string]capability.Item{}}, now: s.now}
}

// InMemory gives an empty store that lives only in memory.
func InMemory(now func() time.Time) *Items { return (&Items{now: now}).DryRun() }

// Get implements [capability.Store].
func (s *Items) Get(ctx context.Context, key string) (capability.Item, error) {
	return s.get(ctx, key, false)
}

// GetFresh implements [capability.Store].
func (s *Items) GetFresh(ctx context.Context, key string) (capability.Item, error) {
	return s.get(ctx, key, true)
}

func (s *Items) get(ctx context.Context, key string, fresh bool) (capability.Item, error) {
	if err := checkLimits(key, nil); err != nil {
		return capability.Item{}, err
	}
	item, err := s.backend.load(ctx, key, fresh)
	if err == nil && s.absent(item) {
		err = errNotFound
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
		return s.absent(item) || !strings.HasPrefix(item.Key, prefix)
	})
	slices.SortFunc(items, func(a, b capability.Item) int { return strings.Compare(a.Key, b.Key) })
	return items, nil
}

// Set implements [capability.Store].
func (s *Items) Set(ctx context.Context, key string, value []byte, ttl time.Duration) (capability.Item, error) {
	return s.put(ctx, key, value, ttl, always)
}

// Create implements [capability.Store].
func (s *Items) Create(ctx context.Context, key string, value []byte, ttl time.Duration) (capability.Item, error) {
	return s.put(ctx, key, value, ttl, s.absent)
}

// CompareAndSwap implements [capability.Store].
func (s *Items) CompareAndSwap(ctx context.Context, read capability.Item, value []byte, ttl time.Duration) (capability.Item, error) {
	return s.put(ctx, read.Key, value, ttl, s.unchanged(read))
}

func (s *Items) put(ctx context.Context, key string, value []byte, ttl time.Duration, allowed precondition) (capability.Item, error) {
	if err := checkLimits(key, value); err != nil {
		return capability.Item{}, err
	}
	if ttl < 0 {
		return capability.Item{}, fault.Invalid.Errorf("write item %q: the time to live, %s, is negative", key, ttl)
	}

	item := capability.Item{Key: key, Value: append([]byte{}, value...)}
	err := s.change(ctx, key, allowed, func(current capability.Item) (err error) {
		item.Version = current.Version
		if ttl != capability.Forever {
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
	return s.delete(ctx, key, always)
}

// CompareAndDelete implements [capability.Store].
func (s *Items) CompareAndDelete(ctx context.Context, read capability.Item) error {
	return s.delete(ctx, read.Key, s.unchanged(read))
}

func (s *Items) delete(ctx context.Context, key string, allowed precondition) error {
	if err := checkLimits(key, nil); err != nil {
		return err
	}
	err := s.change(ctx, key, allowed, func(current capability.Item) error {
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
	group.SetLimit(bulkWriters)
	for _, item := range items {
		group.Go(func() error { return s.Delete(ctx, item.Key) })
	}
	return group.Wait()
}

// change calls write with the key's current item if that meets the precondition,
// and starts again when another writer got in between. Reading first is also
// what keeps an item of a newer format from being overwritten.
func (s *Items) change(ctx context.Context, key string, allowed precondition, write func(current capability.Item) error) error {
	return retry.OnConflict(ctx, func() (bool, error) {
		current, err := s.backend.load(ctx, key, true)
		if err != nil {
			return false, err
		}
		if !allowed(current) {
			return false, errConflict
		}
		err = write(current)
		return errors.Is(err, errConflict), err
	})
}

// A precondition says whether a key's current item may be replaced or removed.
type precondition func(current capability.Item) bool

func always(capability.Item) bool { return true }

func (s *Items) absent(item capability.Item) bool {
	return item.Version == "" || expired(item, s.now())
}

func (s *Items) unchanged(read capability.Item) precondition {
	return func(current capability.Item) bool { return !s.absent(current) && current.Version == read.Version }
}

func expired(item capability.Item, now time.Time) bool {
	return !item.ExpiresAt.IsZero() && !now.Before(item.ExpiresAt)
}

func checkLimits(key string, value []byte) error {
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
