package forge

import (
	"cmp"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"postern.dev/postern/internal/fault/retry"
)

const (
	// defaultPause is what GitHub asks clients to wait when its answer names no time.
	defaultPause = time.Minute
	// maxPause is the longest window of any forge's limit. It keeps a wrong header from stopping all calls for good.
	maxPause = time.Hour
)

type rateLimitError struct{ until time.Time }

func (e *rateLimitError) Error() string {
	return "its rate limit allows no more until " + e.until.UTC().Format(time.RFC3339)
}

// RetryAt is when a call that met a rate limit may be made again. It is zero for any other error.
func RetryAt(err error) time.Time {
	if limited, ok := errors.AsType[*rateLimitError](err); ok {
		return limited.until
	}
	return time.Time{}
}

// A pause holds the last rate limit that a forge announced. No call is sent until that has passed.
type pause = atomic.Pointer[rateLimitError]

// requestedWait tells a rate limit from a missing permission: GitHub answers both with 403.
func requestedWait(refused *refusedError, header http.Header, now time.Time) (wait time.Duration, limited bool) {
	if wait, given := retry.After(header); given {
		return wait, true
	}
	if refused.status != http.StatusForbidden && refused.status != http.StatusTooManyRequests {
		return 0, false
	}
	either := func(name string) string { return cmp.Or(header.Get("X-"+name), header.Get(name)) }
	if reset, err := strconv.ParseInt(either("RateLimit-Reset"), 10, 64); err == nil && either("RateLimit-Remaining") == "0" {
		return time.Unix(reset, 0).Sub(now), true
	}
	return defaultPause, refused.status == http.StatusTooManyRequests || strings.Contains(refused.message, "rate limit")
}

// newLimiter keeps this process below a limit that a forge does not announce. Half of the
// calls may come at once and half are spread out, so that no window holds more than all of them.
func newLimiter(calls int, window time.Duration) *rate.Limiter {
	return rate.NewLimiter(rate.Every(2*window/time.Duration(calls)), calls/2)
}

// takeTurn counts one call against a limiter. It never waits: its error says when to try again.
func takeTurn(limiter *rate.Limiter, now time.Time) error {
	turn := limiter.ReserveN(now, 1)
	if wait := turn.DelayFrom(now); wait > 0 {
		turn.CancelAt(now)
		return &rateLimitError{until: now.Add(wait)}
	}
	return nil
}
