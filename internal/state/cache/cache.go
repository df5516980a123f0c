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
	"crypto/rand"
	"crypto/x509"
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
	// CAFile holds further authorities to trust.
	CAFile string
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
	server  *connection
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
	if err := trust(target, opts.CAFile); err != nil {
		return nil, fmt.Errorf("redisCA: %w", err)
	}
	if opts.Now == nil {
		opts.Now = time.Now
	}
	server := newConnection(target)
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
	return c.server.close()
}

// Ping reports whether Redis answers, however it did on earlier calls.
func (c *Cache) Ping(ctx context.Context) error {
	if c == nil {
		return nil
	}
	err := c.server.run(ctx, func(ctx context.Context, s server) error { return s.Ping(ctx).Err() })
	if _, untrusted := errors.AsType[x509.UnknownAuthorityError](err); untrusted {
		return fmt.Errorf("ping Redis: %w; name its authority in redisCA", err)
	}
	if err != nil {
		return fmt.Errorf("ping Redis: %w", err)
	}
	return nil
}

// Check writes an entry and reads it back. A Redis that is full, read-only or forbids scripts answers a ping, and caches nothing.
func (c *Cache) Check(ctx context.Context) error {
	if err := c.Ping(ctx); err != nil || c == nil {
		return err
	}
	const life = time.Minute
	key, encoded := c.prefix+"doctor:"+rand.Text(), encode(Entry{Version: 1, AsOf: c.now()}, life)
	err := c.server.run(ctx, func(ctx context.Context, s server) error {
		if err := putIfLater.Run(ctx, s, []string{key}, encoded, orderLength, life.Milliseconds()).Err(); err != nil {
			return err
		}
		return s.Get(ctx, key).Err()
	})
	if err != nil {
		return fmt.Errorf("it answers, but keeps no entry: %w", err)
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
	c.write(ctx, key, func(ctx context.Context, s server) error { return s.Set(ctx, c.prefix+key, encoded, ttl).Err() })
}

// Lookup returns the entry under key, which may be a tombstone, unless it has
// passed the age that it was stored with.
func (c *Cache) Lookup(ctx context.Context, key string) (Entry, bool) {
	if c == nil {
		return Entry{}, false
	}
	var encoded []byte
	err := c.breaker.call(ctx, c.prefix+key, func(ctx context.Context, s server) (err error) {
		encoded, err = s.Get(ctx, c.prefix+key).Bytes()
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
	c.write(ctx, key, func(ctx context.Context, s server) error {
		return putIfLater.Run(ctx, s, []string{c.prefix + key}, encoded, orderLength, maxAge.Milliseconds()).Err()
	})
}

func (c *Cache) write(ctx context.Context, key string, op command) {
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
