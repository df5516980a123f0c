package cache

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
)

// A server is the few commands that the cache uses. Naming go-redis's client in
// [Cache] instead would have the compiler generate wrappers for its 800 methods
// in every package that can reach a Cache, at seconds apiece.
type server interface {
	get(ctx context.Context, key string) ([]byte, error)
	set(ctx context.Context, key string, encoded []byte, ttl time.Duration) error
	putIfLater(ctx context.Context, key string, encoded []byte, ttl time.Duration) error
	ping(ctx context.Context) error
	// reach asks about one key: in a Cluster, a PING could find a healthy shard.
	reach(ctx context.Context, key string) error
	close() error
}

// go-redis prints to standard error through one process-wide logger. The
// breaker reports the same events through slog, once per outage.
var silenceClientLog = sync.OnceFunc(logging.Disable)

var putIfLater = redis.NewScript(`
local entry, length, ttl = ARGV[1], tonumber(ARGV[2]), ARGV[3]
if redis.call('GETRANGE', KEYS[1], 0, length - 1) < string.sub(entry, 1, length) then
	redis.call('SET', KEYS[1], entry, 'PX', ttl)
end
return 0
`)

type redisServer struct{ client redis.UniversalClient }

func newServer(target *redis.UniversalOptions) server {
	silenceClientLog()
	return redisServer{redis.NewUniversalClient(target)}
}

func (r redisServer) get(ctx context.Context, key string) ([]byte, error) {
	encoded, err := r.client.Get(ctx, key).Bytes()
	if errors.Is(err, redis.Nil) {
		return nil, nil
	}
	return encoded, err
}

func (r redisServer) set(ctx context.Context, key string, encoded []byte, ttl time.Duration) error {
	return r.client.Set(ctx, key, encoded, ttl).Err()
}

func (r redisServer) putIfLater(ctx context.Context, key string, encoded []byte, ttl time.Duration) error {
	return putIfLater.Run(ctx, r.client, []string{key}, encoded, orderLength, ttl.Milliseconds()).Err()
}

func (r redisServer) ping(ctx context.Context) error { return r.client.Ping(ctx).Err() }

func (r redisServer) reach(ctx context.Context, key string) error {
	if cluster, ok := r.client.(*redis.ClusterClient); ok {
		cluster.ReloadState(ctx)
	}
	return r.client.Exists(ctx, key).Err()
}

func (r redisServer) close() error { return r.client.Close() }

// isRefusal is true if Redis is up and declines one command, as when it is out of memory.
func isRefusal(err error) bool {
	var reply redis.Error
	return errors.As(err, &reply) && !redis.IsAuthError(err) && !redis.IsClusterDownError(err) && !redis.IsLoadingError(err)
}
