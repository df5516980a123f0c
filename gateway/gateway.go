// Package gateway serves a table of functions over HTTP, with their auth,
// limits, deadlines, health and metrics. Start at [New], which makes the
// routes; endpoint.go takes each call from HTTP to its function and back.
//
// It is not part of the Go API that Postern promises to keep.
package gateway

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"regexp"
	"sync/atomic"
	"time"

	"github.com/labstack/echo/v4"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/config/memory"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/identity"
)

// Secrets gives the values that a caller may present now: several, during a rotation.
type Secrets func(context.Context) ([]string, error)

// Options describe a gateway. All but the table have a default.
type Options struct {
	Table functions.Table

	// APIToken and WebhookSecret are nil when none is configured.
	APIToken, WebhookSecret Secrets
	// Authority checks the bearer tokens that are not the API token. It is nil when there are no issuers.
	Authority *identity.Authority
	// ClientCertificates says that the listener verifies them, so that loopback
	// alone no longer opens the webhooks. ClientNames, if set, lists the common names that are accepted.
	ClientCertificates bool
	ClientNames        []string

	// Timeout is the deadline of a call whose route and caller set none.
	Timeout time.Duration
	// MaxReviews and MaxCalls bound the admission calls, and the other calls, that run at once.
	MaxReviews, MaxCalls int

	Checks []Check
	Log    *slog.Logger
	// Metrics receives the gateway's own, and is served at /metrics unless HideMetrics is set.
	Metrics     *prometheus.Registry
	HideMetrics bool
	Version     string
}

// A Gateway is an http.Handler for a table of functions.
type Gateway struct {
	options  Options
	router   *echo.Echo
	metrics  *metrics
	draining atomic.Bool
	// longestTimeout is the most time that any route gives a call.
	longestTimeout time.Duration
}

// New makes a gateway.
func New(options Options) *Gateway {
	options.Timeout = cmp.Or(options.Timeout, 25*time.Second)
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	options.Metrics = cmp.Or(options.Metrics, prometheus.NewRegistry())
	g := &Gateway{options: options, router: echo.New(), metrics: newMetrics(options.Metrics), longestTimeout: options.Timeout}
	g.router.HTTPErrorHandler = g.unrouted

	// Each kind of caller has a limiter of its own, so that none can starve another.
	reviews, calls := cmp.Or(options.MaxReviews, 128), cmp.Or(options.MaxCalls, 32)
	limiters := map[functions.Auth]*limiter{
		functions.Webhook:  newLimiter(reviews, memory.ForReviews()),
		functions.APIToken: newLimiter(calls, memory.ForCalls()),
		functions.Open:     newLimiter(calls, memory.ForCalls()),
	}
	for _, function := range options.Table {
		for _, route := range function.Routes {
			g.add(function.Name, route, limiters[route.Auth])
		}
	}

	readOnly := []string{http.MethodGet, http.MethodHead}
	g.router.Match(readOnly, "/healthz", g.ownRoute(g.health(Liveness)))
	g.router.Match(readOnly, "/readyz", g.ownRoute(g.health(Readiness)))
	g.router.Match(readOnly, "/openapi.json", g.ownRoute(g.openAPI()))
	if !options.HideMetrics {
		g.router.Match(readOnly, "/metrics", echo.WrapHandler(promhttp.HandlerFor(options.Metrics, promhttp.HandlerOpts{})))
	}
	return g
}

// ServeHTTP answers one call.
func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// A caller that kept its connection would never reach another replica, and be cut off when this one stops.
	// Over HTTP/2, net/http turns this header into GOAWAY.
	if g.draining.Load() {
		w.Header().Set("Connection", "close")
	}
	g.router.ServeHTTP(w, r)
}

var errNoRoute = fault.NotFound.Errorf("there is no such route; /openapi.json lists them")

var pathParameter = regexp.MustCompile(`\{(\w+)\}`)

func (g *Gateway) add(function string, route functions.Route, limiter *limiter) {
	endpoint := &endpoint{gateway: g, route: route, limiter: limiter, metrics: g.metrics.forRoute(function, route)}
	path := pathParameter.ReplaceAllString(route.Path, ":$1")
	g.router.Add(route.Method, path, endpoint.serve)
	g.longestTimeout = max(g.longestTimeout, route.Timeout)
	if route.Auth == functions.Webhook {
		g.router.Add(route.Method, path+"/:"+secretParameter, endpoint.serve)
		g.longestTimeout = max(g.longestTimeout, maxWebhookTimeout)
	}
}

// failOnPanic logs a call's panic, and makes it the call's error. net/http's own recovery would log the value.
func (g *Gateway) failOnPanic(c echo.Context, err *error) func(*fault.Panic) {
	return func(p *fault.Panic) {
		g.metrics.panics.Inc()
		p.Log(c.Request().Context(), g.options.Log, "function panicked", "route", c.Path())
		*err = errors.New("the function panicked; the gateway's log has the stack")
	}
}

// ownRoute adapts one of the gateway's own routes, which have no auth, limiter or metrics.
func (g *Gateway) ownRoute(answer func(context.Context) (functions.Response, error)) echo.HandlerFunc {
	call := func(c echo.Context) (response functions.Response, err error) {
		defer fault.Recover(g.failOnPanic(c, &err))
		return answer(c.Request().Context())
	}
	return func(c echo.Context) error {
		response, err := call(c)
		if err != nil {
			response = functions.ProblemResponse(err)
		}
		write(c.Response(), response)
		return nil
	}
}

// unrouted answers what Echo could not route. It never repeats the path, which can hold a secret.
func (g *Gateway) unrouted(err error, c echo.Context) {
	if c.Response().Committed {
		return
	}
	response := functions.ProblemResponse(errNoRoute)
	if errors.Is(err, echo.ErrMethodNotAllowed) {
		err = fault.Invalid.Errorf("this route takes %s", c.Response().Header().Get("Allow"))
		response = functions.ProblemResponseWithStatus(err, http.StatusMethodNotAllowed)
	}
	g.metrics.unrouted.Inc()
	write(c.Response(), response)
}
