package store_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"syscall"
	"testing"
	"time"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/internal/state/cache"
)

// maxAge stands in for the store's 30 seconds, which a test cannot wait for.
const maxAge = 3 * time.Second

// An outage is a fault of Redis. Any of its steps may be nil.
type outage struct {
	// prepare runs while the old value is cached, and begin before the new one is written.
	prepare, begin, end func()
}

// endure checks the store's three promises: no write is lost, no answer is
// older than maxAge, and no call is slowed by more than a second.
func endure(t *testing.T, url string, o outage) {
	t.Helper()
	in := newInstall(t, url)
	in.maxAge = maxAge
	writer, reader := in.replica(t), in.replica(t)
	// Enough keys to reach every shard of a Cluster.
	keys := []string{"a", "b", "c", "d", "e", "f", "g", "h"}
	for _, key := range keys {
		expectCaching(t, writer, reader, key)
	}
	step := func(do func()) {
		if do != nil {
			do()
		}
	}
	for _, key := range keys {
		writer.set(key, "old")
	}
	connected := [2]*cache.Cache{in.cache(t), in.cache(t)}
	for _, c := range connected {
		timeCache(t, c, keys)
	}
	step(o.prepare)
	step(o.begin)

	// A busy machine can slow one try. A cache that waits for Redis slows both.
	for state, tries := range map[string][2]*cache.Cache{"connected": connected, "new": {in.cache(t), in.cache(t)}} {
		if took := timeCache(t, tries[0], keys); took > time.Second && timeCache(t, tries[1], keys) > time.Second {
			t.Errorf("a call that uses a %s cache %d times was slowed by %s", state, 2*len(keys), took)
		}
	}

	for _, key := range keys[1:] {
		writer.set(key, "new")
		writer.expect(key, "new")
	}
	must.Succeed(t, writer.Delete(t.Context(), keys[0]))
	written := time.Now()
	step(o.end)
	sandboxtest.Eventually(t, func() (stale error) {
		for _, key := range keys {
			asked := time.Since(written)
			if got := reader.get(key); got == "old" && asked < maxAge {
				stale = errors.New("stale, but within its age")
			} else if got != "new" && key != keys[0] || got != absent && key == keys[0] {
				t.Fatalf("%s is %q, %s after it was written", key, got, asked)
			}
		}
		return stale
	})
	for _, key := range keys {
		expectCaching(t, writer, reader, key)
	}
}

// timeCache times a cache that has yet to learn of the outage, and no apiserver.
func timeCache(t *testing.T, timed *cache.Cache, keys []string) time.Duration {
	t.Helper()
	began := time.Now()
	for _, key := range keys {
		timed.Lookup(t.Context(), "test:"+key)
		timed.Put(t.Context(), "test:"+key, cache.Entry{Version: 1, AsOf: began}, maxAge)
	}
	return time.Since(began)
}

// expectCaching waits until one replica's write reaches another without the apiserver.
func expectCaching(t *testing.T, writer, reader replica, key string) {
	t.Helper()
	sandboxtest.Eventually(t, func() error {
		value := rand.Text()
		writer.set(key, value)
		before := reader.proxy.Calls()
		if got := reader.get(key); got != value || reader.proxy.Calls() != before {
			return fmt.Errorf("read %q with %d calls to the apiserver, want %q with none", got, reader.proxy.Calls()-before, value)
		}
		return nil
	})
}

func signal(t *testing.T, server *sandboxtest.RedisServer, signal syscall.Signal) func() {
	return func() { must.Succeed(t, server.Process.Signal(signal)) }
}

func TestRedisKilled(t *testing.T) {
	t.Parallel()
	server := sandboxtest.RealRedis(t)
	endure(t, server.URL, outage{begin: server.Process.Kill, end: func() { server.Restart(t) }})
}

func TestRedisFrozen(t *testing.T) {
	t.Parallel()
	server := sandboxtest.RealRedis(t)
	endure(t, server.URL, outage{begin: signal(t, server, syscall.SIGSTOP), end: signal(t, server, syscall.SIGCONT)})
}

func TestRedisFlushed(t *testing.T) {
	t.Parallel()
	server := sandboxtest.RealRedis(t)
	flush := func() {
		server.Flush(t)
		must.Succeed(t, server.Client(t).ScriptFlush(t.Context()).Err())
	}
	endure(t, server.URL, outage{begin: flush, end: flush})
}

func TestRedisRestoredFromAnOldSnapshot(t *testing.T) {
	t.Parallel()
	server := sandboxtest.RealRedis(t)
	endure(t, server.URL, outage{
		prepare: func() {
			// Without their own expiry the old entries come back however late, and only their stamp keeps them out.
			client := server.Client(t)
			for _, key := range client.Keys(t.Context(), "*").Val() {
				must.Succeed(t, client.Persist(t.Context(), key).Err())
			}
			must.Succeed(t, client.Save(t.Context()).Err())
		},
		end: func() { server.Restart(t) },
	})
}

func TestRedisOutOfMemory(t *testing.T) {
	t.Parallel()
	server := sandboxtest.RealRedis(t, "--maxmemory-policy", "noeviction")
	limit := func(bytes string) func() {
		return func() { must.Succeed(t, server.Client(t).ConfigSet(t.Context(), "maxmemory", bytes).Err()) }
	}
	endure(t, server.URL, outage{begin: limit("1"), end: limit("0")})
}
