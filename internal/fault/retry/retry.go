// Package retry has what callers need in order to try again and still answer
// in time: [OnConflict] is the compare-and-swap loop, [WithReserve] keeps time
// back from a deadline, and [After] reads how long a server asks to be left alone.
package retry

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"
)

// The longest pause after a conflict doubles from firstPause to lastPause.
const (
	firstPause = 4 * time.Millisecond
	lastPause  = 128 * time.Millisecond
)

// OnConflict calls attempt, which reads, decides and writes, for as long as it
// reports that another writer got in between, and returns its last error.
// Pauses of random length spread out writers that keep meeting each other.
// If ctx ends during one, the error wraps ctx.Err().
func OnConflict(ctx context.Context, attempt func() (conflict bool, err error)) error {
	longest := firstPause
	for attempts := 1; ; attempts++ {
		conflict, err := attempt()
		if !conflict {
			return err
		}

		if err := Pause(ctx, rand.N(longest)); err != nil {
			return fmt.Errorf("others wrote first %d times: %w", attempts, err)
		}
		longest = min(2*longest, lastPause)
	}
}

// Pause waits between two attempts. It fails only if ctx ends first.
func Pause(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(duration):
		return nil
	}
}

// WithReserve gives a context that ends before ctx's deadline, so that the
// caller can still record what was done and answer. It ends early by reserve,
// or by a quarter of the time left if that is less. Without a deadline, it ends with ctx.
func WithReserve(ctx context.Context, reserve time.Duration) (context.Context, context.CancelFunc) {
	deadline, bounded := ctx.Deadline()
	if !bounded {
		return context.WithCancel(ctx)
	}
	return context.WithDeadline(ctx, deadline.Add(-min(reserve, time.Until(deadline)/4)))
}

// After reads a response's Retry-After header. It reports false unless the
// header is a whole number of seconds.
func After(header http.Header) (time.Duration, bool) {
	seconds, err := strconv.ParseUint(header.Get("Retry-After"), 10, 31)
	if err != nil {
		return 0, false
	}
	return time.Duration(seconds) * time.Second, true
}
