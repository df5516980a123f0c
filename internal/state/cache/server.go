package cache

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
)

// A server is the few commands of go-redis's client that the cache uses. Naming the client
// in [Cache] instead would have the compiler generate wrappers for its 800 methods
// in every package that can reach a Cache, at seconds apiece.
type server interface {
	redis.Scripter
	Get(ctx context.Context, key string) *redis.StringCmd
	Set(ctx context.Context, key string, value any, ttl time.Duration) *redis.StatusCmd
	Exists(ctx context.Context, keys ...string) *redis.IntCmd
	Ping(ctx context.Context) *redis.StatusCmd
	Close() error
}

// go-redis prints to standard error through one process-wide logger. The
// breaker reports the same events through slog, once per outage.
var silenceClientLog = sync.OnceFunc(logging.Disable)

// putIfLater stores an entry unless the key holds one that orders at or after it.
var putIfLater = redis.NewScript(`
local entry, length, ttl = ARGV[1], tonumber(ARGV[2]), ARGV[3]
if redis.call('GETRANGE', KEYS[1], 0, length - 1) < string.sub(entry, 1, length) then
	redis.call('SET', KEYS[1], entry, 'PX', ttl)
end
return 0
`)

// A connection is the client in use. Given one node of a Cluster, as a managed Redis's endpoint
// often is, it turns into a client of the whole Cluster at the first MOVED.
type connection struct {
	target *redis.UniversalOptions

	mu      sync.Mutex
	client  server
	retired server // kept open for the calls that are still on it
	closed  bool
}

func newConnection(target *redis.UniversalOptions) *connection {
	silenceClientLog()
	return &connection{target: target, client: redis.NewUniversalClient(target)}
}

// A command is the work of one call.
type command func(context.Context, server) error

// run runs a command within callTimeout.
func (c *connection) run(ctx context.Context, op command) error {
	return bounded(ctx, func(ctx context.Context) error {
		err := op(ctx, c.current())
		if _, moved := redis.IsMovedError(err); moved {
			c.joinCluster()
			return op(ctx, c.current())
		}
		return err
	})
}

func (c *connection) current() server {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.client
}

func (c *connection) joinCluster() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.retired == nil && !c.closed && !c.target.IsClusterMode {
		c.retired, c.client = c.client, redis.NewClusterClient(c.target.Cluster())
	}
}

func (c *connection) close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	if c.retired == nil {
		return c.client.Close()
	}
	return errors.Join(c.client.Close(), c.retired.Close())
}

// reach checks that the node which holds key answers. In a Cluster, a PING could find another shard.
func reach(ctx context.Context, s server, key string) error {
	if cluster, ok := s.(interface{ ReloadState(context.Context) }); ok {
		cluster.ReloadState(ctx)
	}
	return s.Exists(ctx, key).Err()
}

// isRefusal is true if Redis is up and declines one command, as when it is out of memory.
func isRefusal(err error) bool {
	var reply redis.Error
	return errors.As(err, &reply) && !redis.IsAuthError(err) && !redis.IsClusterDownError(err) && !redis.IsLoadingError(err)
}
