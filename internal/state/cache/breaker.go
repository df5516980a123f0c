package cache

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"
)

const (
	// callTimeout is what an outage costs the call that discovers it.
	callTimeout = 500 * time.Millisecond
	// probeInterval is how soon Redis is used again once it is back.
	probeInterval = 100 * time.Millisecond
	// bypassFor is how long Redis is skipped after a failure. Each failed probe
	// renews it, so it lapses only when probes cannot run, as in a Lambda process frozen between calls.
	bypassFor = 2 * time.Second
)

var errBypassed = errors.New("not sent, since Redis stopped answering")

// breaker is a circuit breaker. After one timeout, calls fail at once, and
// only a background probe waits for Redis.
type breaker struct {
	server *connection
	log    *slog.Logger
	closed <-chan struct{}
	close  context.CancelFunc

	mu          sync.Mutex
	bypassUntil time.Time
	probing     bool
}

func newBreaker(server *connection, log *slog.Logger) *breaker {
	ctx, cancel := context.WithCancel(context.Background())
	return &breaker{server: server, log: log, closed: ctx.Done(), close: cancel}
}

// call runs op, which works on key, unless Redis is known to be down.
func (b *breaker) call(ctx context.Context, key string, op command) error {
	if b.bypassed() {
		return errBypassed
	}
	err := b.server.run(ctx, op)
	switch {
	case err == nil, ctx.Err() != nil:
	case isRefusal(err):
		b.log.DebugContext(ctx, "Redis refused a command", "error", err)
	default:
		b.trip(key, err)
	}
	return err
}

func (b *breaker) bypassed() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return time.Now().Before(b.bypassUntil)
}

func (b *breaker) trip(key string, cause error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	// Wall time, since the monotonic clock may stand still in a frozen process.
	b.bypassUntil = time.Now().Round(0).Add(bypassFor)
	if !b.probing {
		b.probing = true
		b.log.Warn("Redis is not usable; reading through", "error", cause)
		go b.probe(key)
	}
}

// probe asks about the key that failed until Redis answers.
func (b *breaker) probe(key string) {
	for {
		select {
		case <-b.closed:
			return
		case <-time.After(probeInterval):
		}
		err := b.server.run(context.Background(), func(ctx context.Context, s server) error { return reach(ctx, s, key) })
		if err == nil {
			break
		}
		b.trip(key, err)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.bypassUntil, b.probing = time.Time{}, false
	b.log.Info("Redis is usable again")
}

// bounded returns within callTimeout, even where go-redis waits on a lock or on
// a Sentinel without watching the context. After an error op may still be
// running, so what it writes to must not be read.
func bounded(ctx context.Context, op func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- op(ctx) }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
