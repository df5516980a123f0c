package kubeclient

import (
	"context"
	"errors"
	"io"
	"net/http"
	"syscall"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"

	"postern.dev/postern/internal/fault/retry"
)

const (
	maxAttempts       = 10
	maxBrokenAttempts = 3
	brokenPause       = 100 * time.Millisecond
	defaultRetryAfter = time.Second
)

// sendWithRetries tries again after a 401 if the credentials have changed,
// when the apiserver asks for it, and when a read loses its connection. A write
// that loses its connection or times out may have happened, so that is left to
// the caller.
func (c *Client) sendWithRetries(ctx context.Context, request Request) (*http.Response, error) {
	renewed := false
	for attempt := 1; ; attempt++ {
		as, err := c.identity.get(ctx)
		if err != nil {
			return nil, err
		}
		response, err := c.send(ctx, request, as)
		if request.Once || attempt == maxAttempts {
			return response, err
		}
		var pause time.Duration
		switch {
		case err != nil:
			if !request.isRead() || !isBroken(err) || attempt >= maxBrokenAttempts {
				return nil, err
			}
			pause = brokenPause
		case response.StatusCode == http.StatusUnauthorized:
			if renewed || !c.renew(ctx, as) {
				return response, nil
			}
			renewed = true
			discard(response)
		default:
			var asked bool
			pause, asked = retryAfter(response)
			if !asked || !repeatable(request, response) || !fitsDeadline(ctx, pause) {
				return response, nil
			}
			discard(response)
		}
		if retry.Pause(ctx, pause) != nil {
			return nil, c.unreachable(context.Cause(ctx))
		}
	}
}

// renew drops a refused credential, and reports whether another try may fare better.
func (c *Client) renew(ctx context.Context, refused *credential) bool {
	changed := c.identity.replace(ctx, refused)
	// A certificate is shown only when connecting, and its file may have been renewed since.
	if c.config.CertFile != "" || changed && refused.cert != nil {
		c.reconnect()
		return true
	}
	return changed
}

func retryAfter(response *http.Response) (pause time.Duration, asked bool) {
	throttled := response.StatusCode == http.StatusTooManyRequests
	if !throttled && response.StatusCode < http.StatusInternalServerError {
		return 0, false
	}
	if pause, asked = retry.After(response.Header); asked {
		return pause, true
	}
	return defaultRetryAfter, throttled
}

// repeatable is false for a write that may have happened, whose second try could lose to its first.
func repeatable(request Request, response *http.Response) bool {
	return request.isRead() || response.StatusCode == http.StatusTooManyRequests || response.StatusCode == http.StatusServiceUnavailable
}

func fitsDeadline(ctx context.Context, pause time.Duration) bool {
	deadline, bounded := ctx.Deadline()
	return !bounded || time.Until(deadline) > pause
}

func isBroken(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) ||
		utilnet.IsHTTP2ConnectionLost(err) || utilnet.IsProbableEOF(errors.Unwrap(err))
}
