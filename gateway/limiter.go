package gateway

import (
	"context"
	"sync/atomic"
	"time"

	"postern.dev/postern/internal/fault"
)

// This many calls may wait for each that runs.
const queuePerSlot = 4

// A limiter bounds the calls that run at once, and sheds those that would wait too long.
type limiter struct {
	slots   chan struct{}
	waiting atomic.Int64
}

func newLimiter(size int) *limiter { return &limiter{slots: make(chan struct{}, size)} }

// acquire waits for a quarter of the call's time at most, which leaves the rest
// for the work or for the caller's retry.
func (l *limiter) acquire(ctx context.Context, timeout time.Duration) error {
	select {
	case l.slots <- struct{}{}:
		return nil
	default:
	}
	defer l.waiting.Add(-1)
	if l.waiting.Add(1) <= int64(queuePerSlot*cap(l.slots)) {
		select {
		case l.slots <- struct{}{}:
			return nil
		case <-time.After(timeout / 4):
		case <-ctx.Done():
		}
	}
	return fault.Overloaded.Errorf("the gateway is busy with %d calls of this kind; try again", cap(l.slots))
}

func (l *limiter) release() { <-l.slots }
