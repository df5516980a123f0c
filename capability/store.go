package capability

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"postern.dev/postern/internal/operator/binding"
)

// Forever is the time to live of an item that does not expire.
const Forever time.Duration = 0

// The errors of a [Store], for [errors.Is]. After any other error from a write,
// the write may or may not have happened.
var (
	// ErrNotFound means that the key has no item, or that it has expired.
	ErrNotFound = errors.New("no such item")
	// ErrConflict means that the item is not as the write required. Nothing was written.
	ErrConflict = errors.New("the item was written by another")
)

// A Store holds one capability's items, durably, in the cluster. A write that
// returned is stored, and every replica shares it.
//
// A key is any text of 1 to 1,024 bytes, and a value any bytes up to 256 KiB.
// Values are kept in ConfigMaps, so they are no place for secrets.
//
// Postern implements Store, and may add methods to it.
type Store interface {
	// Get may answer from Redis. While Redis is healthy it sees the last write;
	// while it is not, the answer is at most 30 seconds old.
	Get(ctx context.Context, key string) (Item, error)
	// GetFresh always asks the cluster. Use it before CompareAndSwap.
	GetFresh(ctx context.Context, key string) (Item, error)
	// List gives the items whose keys have the prefix, by key, from the cluster.
	List(ctx context.Context, prefix string) ([]Item, error)

	// Set stores a value, whatever the key held.
	Set(ctx context.Context, key string, value []byte, ttl time.Duration) (Item, error)
	// Create stores a value only if the key has no item.
	Create(ctx context.Context, key string, value []byte, ttl time.Duration) (Item, error)
	// CompareAndSwap replaces an item only if it is still as it was read.
	CompareAndSwap(ctx context.Context, read Item, value []byte, ttl time.Duration) (Item, error)

	// Delete removes the key's item, if it has one.
	Delete(ctx context.Context, key string) error
	// CompareAndDelete removes an item only if it is still as it was read.
	CompareAndDelete(ctx context.Context, read Item) error
	// Clear removes every item, one by one.
	Clear(ctx context.Context) error
}

// WatchStore gives, in order, each later change to the items whose keys have the
// prefix, whichever replica makes it. To stop it, end ctx, which closes the
// channel. On a dry run it sees only that run's own writes.
func (e Env) WatchStore(ctx context.Context, prefix string) (<-chan ItemEvent, error) {
	store, canWatch := e.Store.(storeWatcher)
	if !canWatch {
		return nil, fmt.Errorf("a %T cannot be watched", e.Store)
	}
	return store.Watch(ctx, prefix)
}

// storeWatcher is no part of [Store], so that users' own stores for tests still implement that.
type storeWatcher interface {
	Watch(ctx context.Context, prefix string) (<-chan ItemEvent, error)
}

// An ItemEvent is one change that [Env.WatchStore] saw.
type ItemEvent struct {
	// Item is the last known state when Deleted is set.
	Item    Item
	Deleted bool
}

// An Item is one version of a key's value. Printing or logging it leaves the value out.
type Item struct {
	Key   string
	Value []byte
	// Version is opaque, and changes with every write.
	Version string
	// ExpiresAt is zero for an item that is kept [Forever].
	ExpiresAt time.Time
}

func (i Item) String() string { return fmt.Sprintf("%q (%d bytes)", i.Key, len(i.Value)) }

// LogValue leaves the value out.
func (i Item) LogValue() slog.Value { return slog.StringValue(i.String()) }

// An ItemChange is what a subscriber sees.
type ItemChange struct {
	Env
	// Item is the last known state when Deleted is set.
	Item    Item
	Deleted bool
}

// Subscribe tells the callback, on every replica, of the items whose keys have
// the prefix: first those that exist, then each change. An expired item is
// reported as deleted once a tick removes it. A module that subscribes does not
// start on Lambda, where nothing runs between calls.
func (c *Capability) Subscribe(prefix string, callback func(context.Context, *ItemChange) error) {
	subscription := binding.Subscription{Position: callerPosition(), Prefix: prefix}
	if callback != nil {
		subscription.Notify = func(ctx context.Context, item binding.Item, deleted bool) error {
			item.Value = append([]byte{}, item.Value...) // each subscriber gets its own
			return callback(ctx, &ItemChange{Env: envOf(ctx), Item: Item(item), Deleted: deleted})
		}
	}
	c.declared().Subscriptions = append(c.declared().Subscriptions, subscription)
}
