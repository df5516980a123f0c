package gateway

import (
	"bytes"
	"cmp"
	"context"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/identity/caller"
)

// The most that the apiserver ever allows a webhook.
const maxWebhookTimeout = 30 * time.Second

// An endpoint takes one route's calls from HTTP to its handler and back.
type endpoint struct {
	gateway *Gateway
	route   functions.Route
	limiter *limiter
	metrics *routeMetrics
}

func (e *endpoint) serve(c echo.Context) error {
	started := time.Now()
	var buffer *bytes.Buffer
	if e.route.Auth == functions.Webhook {
		buffer = reviewBuffers.Get().(*bytes.Buffer)
		defer recycle(buffer)
	} else {
		buffer = new(bytes.Buffer)
	}

	ctx, trail := caller.Trace(c.Request().Context())
	response, err := e.call(ctx, c, buffer)
	if err != nil {
		caller.Because(ctx, err)
		response = e.failure(err)
		if response.Status == http.StatusUnauthorized && e.route.Auth == functions.APIToken {
			response.Header.Set("WWW-Authenticate", "Bearer")
		}
	}
	response.Status = cmp.Or(response.Status, http.StatusOK)
	e.audit(ctx, trail.Line(), response.Status)
	write(c.Response(), response)

	took := time.Since(started)
	e.metrics.observe(response.Status, took)
	e.log(c.Request(), response.Status, took, err)
	return nil
}

func (e *endpoint) failure(err error) functions.Response {
	problem := functions.ProblemResponse(err)
	if e.route.ErrorPage == nil {
		return problem
	}
	page := e.route.ErrorPage(err)
	maps.Copy(problem.Header, page.Header) // Retry-After stays
	problem.Body = page.Body
	return problem
}

func (e *endpoint) call(ctx context.Context, c echo.Context, buffer *bytes.Buffer) (response functions.Response, err error) {
	defer fault.Recover(e.gateway.failOnPanic(c, &err))

	request := functions.Request{Header: c.Request().Header}
	if request.Params, err = pathParameters(c); err != nil {
		return response, err
	}
	caller.Concerning(ctx, environmentOf(e.route, request.Params))
	if ctx, err = e.gateway.authorize(ctx, c.Request(), e.route, request.Params[secretParameter]); err != nil {
		return response, err
	}
	delete(request.Params, secretParameter)
	if request.Query, err = url.ParseQuery(c.Request().URL.RawQuery); err != nil {
		return response, fault.Invalid.Errorf("the query: %w", err)
	}

	timeout := e.timeout(request.Query)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return e.callWithinLimits(ctx, c, request, buffer, timeout)
}

// callWithinLimits takes a slot, then room for the body, then room for the work. It waits for them for a quarter of the
// call's time at most, which leaves the rest for the work or for the caller's retry.
func (e *endpoint) callWithinLimits(
	ctx context.Context, c echo.Context, request functions.Request, buffer *bytes.Buffer, timeout time.Duration,
) (none functions.Response, _ error) {
	patience := time.Now().Add(timeout / 4)
	slot, err := e.limiter.acquire(ctx, patience)
	if err != nil {
		return none, err
	}
	defer slot.release()

	body := e.limiter.bodies.Lease()
	defer body.Release()
	reserve := func(bytes int64) error { return grow(ctx, patience, body, bytes) }
	if request.Body, err = readBody(ctx, c, buffer, cmp.Or(e.route.MaxBody, defaultMaxBody), reserve); err != nil {
		return none, err
	}
	work := e.limiter.work.Lease()
	defer work.Release()
	if err := grow(ctx, patience, work, e.memoryFor(request.Body)); err != nil {
		return none, err
	}

	if e.route.Auth == functions.Webhook {
		return slot.yieldOnRequests(ctx, e.route.Handle, request)
	}
	return e.route.Handle(ctx, request)
}

func (e *endpoint) memoryFor(body []byte) int64 {
	if e.route.Memory != nil {
		return e.route.Memory(body)
	}
	return 3 * int64(len(body))
}

// timeout ends a review before the apiserver's ?timeout=, which is rounded up to
// a second, so that the answer that policies ran out of time still reaches it.
func (e *endpoint) timeout(query url.Values) time.Duration {
	if e.route.Auth == functions.Webhook {
		if left, err := time.ParseDuration(query.Get("timeout")); err == nil && left > 0 {
			left = min(left, maxWebhookTimeout)
			return left - min(time.Second, left/4)
		}
	}
	return cmp.Or(e.route.Timeout, e.gateway.options.Timeout)
}

func pathParameters(c echo.Context) (map[string]string, error) {
	names := c.ParamNames()
	if len(names) == 0 {
		return nil, nil
	}
	parameters := make(map[string]string, len(names))
	for _, name := range names {
		value := c.Param(name)
		if strings.Contains(value, "/") { // Echo lets the last parameter run on to the end of the path
			return nil, errNoRoute
		}
		if c.Request().URL.RawPath != "" { // only then has Echo routed on escaped text
			value, _ = url.PathUnescape(value) // net/url has already checked the escapes
		}
		parameters[name] = value
	}
	return parameters, nil
}

func (e *endpoint) log(request *http.Request, status int, took time.Duration, err error) {
	level := slog.LevelInfo
	switch {
	case status == http.StatusTooManyRequests, request.Context().Err() != nil:
		level = slog.LevelDebug // an overloaded process has no time to write a line for each
	case status >= http.StatusInternalServerError:
		level = slog.LevelError
	case err == nil && (e.route.Auth == functions.Webhook || request.Method == http.MethodGet || isSelf(request)):
		level = slog.LevelDebug
	}
	log := e.gateway.options.Log
	if !log.Enabled(request.Context(), level) {
		return
	}
	attributes := []slog.Attr{
		slog.String("method", request.Method), slog.String("route", e.route.Path),
		slog.Int("status", status), slog.Int64("microseconds", took.Microseconds()),
	}
	if err != nil {
		attributes = append(attributes, slog.String("error", err.Error()))
	}
	log.LogAttrs(request.Context(), level, "call", attributes...)
}

func write(w http.ResponseWriter, response functions.Response) {
	header := w.Header()
	header["X-Content-Type-Options"] = []string{"nosniff"}
	if len(response.Body) > 0 {
		header["Content-Type"] = []string{"application/json"}
		header["Content-Length"] = []string{strconv.Itoa(len(response.Body))}
	}
	maps.Copy(header, response.Header)
	w.WriteHeader(response.Status)
	_, _ = w.Write(response.Body) // the caller has gone, and nobody is left to tell
}
