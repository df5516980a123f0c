package gateway

import (
	"context"
	"errors"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/config/memory"
	"postern.dev/postern/internal/fault"
)

const (
	// This many calls may wait for each that runs.
	queuePerSlot = 4
	// This many reviews may wait for another server, for each that runs.
	blockedPerSlot = 2
	// A call this small needs only its slot, so large ones never hold it up.
	ordinaryBody = 64 << 10
	ordinaryWork = 512 << 10
)

// A limiter bounds the calls of one kind that run at once and the memory that they take, and sheds those that would wait too long.
type limiter struct {
	slots   chan struct{}
	waiting atomic.Int64
	// blocked has the reviews that gave up their slots to ask another server.
	blocked chan struct{}
	// Bodies have their own budget, since a call holds its body while it waits for room to work.
	bodies, work *memory.Budget
}

func newLimiter(calls int, bytes int64) *limiter {
	return &limiter{
		slots: make(chan struct{}, calls), blocked: make(chan struct{}, blockedPerSlot*calls),
		bodies: memory.NewBudget(bytes/4, ordinaryBody), work: memory.NewBudget(bytes/4*3, ordinaryWork),
	}
}

func (l *limiter) acquire(ctx context.Context, patience time.Time) (*slot, error) {
	select {
	case l.slots <- struct{}{}:
		return &slot{limiter: l, in: l.slots}, nil
	default:
	}
	defer l.waiting.Add(-1)
	if l.waiting.Add(1) <= int64(queuePerSlot*cap(l.slots)) {
		select {
		case l.slots <- struct{}{}:
			return &slot{limiter: l, in: l.slots}, nil
		case <-time.After(time.Until(patience)):
		case <-ctx.Done():
		}
	}
	return nil, fault.Overloaded.Errorf("the gateway is busy with %d calls of this kind; try again", cap(l.slots))
}

// grow waits for memory until patience ends.
func grow(ctx context.Context, patience time.Time, lease *memory.Lease, bytes int64) error {
	if lease.TryGrow(bytes) {
		return nil
	}
	ctx, cancel := context.WithDeadline(ctx, patience)
	defer cancel()
	return lease.Grow(ctx, bytes)
}

// A slot is one call's place in a limiter.
type slot struct {
	limiter *limiter
	mutex   sync.Mutex
	// in is the limiter's slots or its blocked, and nil once the call has ended.
	in chan struct{}
}

var errTooManyBlocked = fault.Overloaded.Errorf("too many reviews are waiting for the cluster or another server; try again")

// yieldOnRequests calls a handler, and gives its slot to the next call as soon as it sends an HTTP request of its own.
// So when the apiserver hangs, the reviews that wait for it do not keep out those that need nothing.
func (s *slot) yieldOnRequests(ctx context.Context, handle functions.Handler, request functions.Request) (functions.Response, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	trace := &httptrace.ClientTrace{GetConn: func(string) {
		if !s.yield() {
			cancel(errTooManyBlocked)
		}
	}}
	response, err := handle(httptrace.WithClientTrace(ctx, trace), request)
	if errors.Is(context.Cause(ctx), errTooManyBlocked) {
		return functions.Response{}, errTooManyBlocked
	}
	return response, err
}

// yield reports false if there is no room among the blocked.
func (s *slot) yield() bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.in != s.limiter.slots {
		return true
	}
	select {
	case s.limiter.blocked <- struct{}{}:
		<-s.in
		s.in = s.limiter.blocked
		return true
	default:
		return false
	}
}

func (s *slot) release() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	<-s.in
	s.in = nil
}
