package gateway

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/labstack/echo/v4"

	"postern.dev/postern/internal/fault"
)

const defaultMaxBody = 1 << 20

// reviewBuffers hold the bodies of reviews, which would otherwise be a quarter of the garbage that a review makes.
var reviewBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// recycle leaves out a buffer that has grown large, since it would stay so.
func recycle(buffer *bytes.Buffer) {
	if buffer.Cap() <= ordinaryBody {
		buffer.Reset()
		reviewBuffers.Put(buffer)
	}
}

// readBody reads at most limit bytes into an empty buffer, by the context's deadline. It first reserves the memory for them.
func readBody(ctx context.Context, c echo.Context, body *bytes.Buffer, limit int64, reserve func(bytes int64) error) ([]byte, error) {
	request := c.Request()
	if request.ContentLength > limit {
		return nil, tooLarge(limit)
	}
	if request.ContentLength == 0 {
		return nil, nil
	}
	expected := request.ContentLength
	if expected < 0 {
		expected = limit
	}
	if err := reserve(expected); err != nil {
		return nil, err
	}

	// On Lambda there is no connection, and the body is already here.
	connection := http.NewResponseController(c.Response().Writer)
	deadline, _ := ctx.Deadline()
	_ = connection.SetReadDeadline(deadline)

	body.Grow(int(max(request.ContentLength, 0)) + bytes.MinRead)
	_, err := body.ReadFrom(http.MaxBytesReader(c.Response().Writer, request.Body, limit))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, tooLarge(limit)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil, fault.Invalid.Errorf("the request's body did not arrive within the deadline")
	}
	if err != nil {
		return nil, fault.Invalid.Errorf("read the request's body: %w", err)
	}
	_ = connection.SetReadDeadline(time.Time{}) // net/http would take an expired read deadline for the caller hanging up
	return body.Bytes(), nil
}

func tooLarge(limit int64) error {
	return fault.TooLarge.Errorf("the request's body is over this route's limit of %g MiB", float64(limit)/(1<<20))
}
