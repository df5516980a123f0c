// Package cache keeps copies in Redis of things whose truth is elsewhere.
//
// Nothing here fails: when Redis is absent, slow or broken, a read misses and a
// write is dropped. Every entry carries the time at which it was known to be
// true and is refused once too old, so a Redis that was frozen, restored or
// failed over cannot serve an answer past its age. Start at [Cache].
package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/redis/go-redis/v9"
)

// keyFormat is part of every key, so that releases which encode entries
// differently never read or overwrite each other's.
const keyFormat = "v1"

// Options says where Redis is and whose entries it holds.
type Options struct {
	// URL is redis://, redis+sentinel:// or redis+cluster://; rediss adds TLS.
	URL string
	// Module scopes every key, so that installs can share one Redis.
	Module string

	Log     *slog.Logger          // nil: silent
	Metrics prometheus.Registerer // nil: not exported
	Now     func() time.Time      // nil: time.Now
}

// Cache is a connection to Redis. A nil *Cache is valid and always misses.
//
// A key begins with its area and a colon, as in "status:shop-12". The area
// labels the metrics, so it must come from a small, fixed set.
type Cache struct {
	server  server
	prefix  string
	now     func() time.Time
	breaker *breaker
	reads   *prometheus.CounterVec
	dropped *prometheus.CounterVec

	mu          sync.Mutex
	lastDropped time.Time
}

// Open returns a cache without contacting Redis, or nil when the URL is empty.
// Its errors never quote the URL, which may hold a password.
func Open(opts Options) (*Cache, error) {
	if opts.URL == "" {
		return nil, nil
	}
	target, err := parseURL(opts.URL)
	if err != nil {
		return nil, fmt.Errorf("the Redis URL %w", err)
	}
	if opts.Now == nil {
		opts.Now = time.Now
	}
	server := newServer(target)
	metrics := promauto.With(opts.Metrics)
	return &Cache{
		server:  server,
		prefix:  "postern:" + keyFormat + ":" + opts.Module + ":",
		now:     opts.Now,
		breaker: newBreaker(server, cmp.Or(opts.Log, slog.New(slog.DiscardHandler))),
		reads: metrics.NewCounterVec(prometheus.CounterOpts{
			Name: "postern_cache_reads_total",
			Help: "Reads from Redis by area and result: hit, miss or error.",
		}, []string{"area", "result"}),
		dropped: metrics.NewCounterVec(prometheus.CounterOpts{
			Name: "postern_cache_dropped_writes_total",
			Help: "Writes that Redis did not confirm, by area.",
		}, []string{"area"}),
	}, nil
}

// Close ends the connections.
func (c *Cache) Close() error {
	if c == nil {
		return nil
	}
	c.breaker.close()
	return c.server.Close()
}

// Ping reports whether Redis answers, however it did on earlier calls.
func (c *Cache) Ping(ctx context.Context) error {
	if c == nil {
		return nil
	}
	err := bounded(ctx, func(ctx context.Context) error { return c.server.Ping(ctx).Err() })
	if err != nil {
		return fmt.Errorf("ping Redis: %w", err)
	}
	return nil
}

// Get returns what Set stored under key, unless its time has passed.
func (c *Cache) Get(ctx context.Context, key string) ([]byte, bool) {
	entry, ok := c.Lookup(ctx, key)
	return entry.Value, ok
}

// Set stores value for at most ttl. The last writer wins; see Put for entries
// that must not go backwards.
func (c *Cache) Set(ctx context.Context, key string, value []byte, ttl time.Duration) {
	if c == nil || ttl < time.Millisecond {
		return
	}
	encoded := encode(Entry{Value: value, AsOf: c.now()}, ttl)
	c.write(ctx, key, func(ctx context.Context) error { return c.server.Set(ctx, c.prefix+key, encoded, ttl).Err() })
}

// Lookup returns the entry under key, which may be a tombstone, unless it has
// passed the age that it was stored with.
func (c *Cache) Lookup(ctx context.Context, key string) (Entry, bool) {
	if c == nil {
		return Entry{}, false
	}
	var encoded []byte
	err := c.breaker.call(ctx, c.prefix+key, func(ctx context.Context) (err error) {
		encoded, err = c.server.Get(ctx, c.prefix+key).Bytes()
		if errors.Is(err, redis.Nil) {
			return nil
		}
		return err
	})
	if err != nil {
		c.reads.WithLabelValues(area(key), "error").Inc()
		return Entry{}, false
	}

	entry, expires, ok := decode(encoded)
	if !ok || !c.now().Before(expires) || !c.trusts(entry) {
		c.reads.WithLabelValues(area(key), "miss").Inc()
		return Entry{}, false
	}
	c.reads.WithLabelValues(area(key), "hit").Inc()
	return entry, true
}

// Put stores entry until maxAge after its AsOf, unless Redis holds a later one.
func (c *Cache) Put(ctx context.Context, key string, entry Entry, maxAge time.Duration) {
	if c == nil || maxAge < time.Millisecond {
		return
	}
	encoded := encode(entry, maxAge)
	// Redis keeps the key for all of maxAge from now, not from AsOf. It thus
	// outlasts, and keeps out, every earlier version that is still young enough.
	c.write(ctx, key, func(ctx context.Context) error {
		return putIfLater.Run(ctx, c.server, []string{c.prefix + key}, encoded, orderLength, maxAge.Milliseconds()).Err()
	})
}

func (c *Cache) write(ctx context.Context, key string, op func(context.Context) error) {
	// The cluster has already changed, so Redis must be told even if the caller has given up.
	if err := c.breaker.call(context.WithoutCancel(ctx), c.prefix+key, op); err == nil {
		return
	}
	c.dropped.WithLabelValues(area(key)).Inc()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastDropped = c.now()
}

// trusts refuses entries from before the last dropped write, which may have
// been meant to replace them: a process always sees its own writes.
func (c *Cache) trusts(entry Entry) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return entry.AsOf.After(c.lastDropped)
}

func area(key string) string {
	if name, _, found := strings.Cut(key, ":"); found {
		return name
	}
	return "other"
}
