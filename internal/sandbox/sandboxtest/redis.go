package sandboxtest

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"testing"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/child"
	"postern.dev/postern/internal/sandbox/loopback"
	"postern.dev/postern/internal/sandbox/programs"
)

// RedisServer is a Redis that belongs to one test.
type RedisServer struct {
	Addr string // 127.0.0.1:port
	URL  string // for --redis
	Dir  string // where SAVE writes a snapshot, which a restart loads
	// Process is for killing or freezing the server. It is nil when miniredis stands in.
	Process *child.Process

	port int
	args []string
}

// Redis starts a real redis-server. Outside CI, on a machine that cannot have one, miniredis stands in.
func Redis(t testing.TB) *RedisServer {
	t.Helper()
	if _, err := programs.Redis.Ensure(t.Context(), os.Stderr); errors.Is(err, programs.ErrUnavailable) && !InCI() {
		t.Logf("using miniredis, because %v", err)
		addr := miniredis.RunT(t).Addr()
		return &RedisServer{Addr: addr, URL: "redis://" + addr}
	}
	return RealRedis(t)
}

// RealRedis starts redis-server with further arguments. Without the program the test is [Missing].
func RealRedis(t testing.TB, args ...string) *RedisServer {
	t.Helper()
	port := FreePort(t)
	r := &RedisServer{Addr: loopback.Address(port), URL: "redis://" + loopback.Address(port), Dir: t.TempDir(), port: port, args: args}
	r.Restart(t)
	return r
}

// Restart kills a real server, if it still runs, and starts it again at the same address.
func (r *RedisServer) Restart(t testing.TB) {
	t.Helper()
	if r.Process != nil {
		r.Process.Kill()
	}
	args := append([]string{"--bind", "127.0.0.1", "--port", strconv.Itoa(r.port), "--dir", r.Dir, "--save", ""}, r.args...)
	process, err := child.Start(exec.Command(Program(t, programs.Redis), args...))
	must.Succeed(t, err)
	t.Cleanup(process.Kill)
	r.Process = process
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	must.Succeed(t, process.Await(ctx, loopback.Listening(r.port)))
}

// Client returns a client of the server, which is closed after the test.
func (r *RedisServer) Client(t testing.TB) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: r.Addr})
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// Flush empties the server.
func (r *RedisServer) Flush(t testing.TB) {
	t.Helper()
	must.Succeed(t, r.Client(t).FlushAll(t.Context()).Err())
}
