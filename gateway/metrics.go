package gateway

import (
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"postern.dev/postern/functions"
)

type metrics struct {
	calls                      *prometheus.CounterVec
	seconds                    *prometheus.HistogramVec
	rejected, panics, unrouted prometheus.Counter
}

func newMetrics(registry prometheus.Registerer) *metrics {
	with := promauto.With(registry)
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	return &metrics{
		calls: with.NewCounterVec(prometheus.CounterOpts{
			Name: "postern_http_requests_total", Help: "Calls answered, by route pattern and status.",
		}, []string{"function", "method", "route", "code"}),
		seconds: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "postern_http_request_duration_seconds", Help: "Time to answer a call.",
			Buckets: prometheus.ExponentialBuckets(0.0005, 3, 11),
		}, []string{"function", "method", "route"}),
		rejected: counter("postern_http_rejected_callers_total", "Calls refused for a missing or wrong token, secret or certificate."),
		panics:   counter("postern_http_panics_total", "Calls whose function panicked."),
		unrouted: counter("postern_http_unrouted_total", "Calls that matched no route."),
	}
}

// A routeMetrics is one route's series, looked up once instead of on every call.
type routeMetrics struct {
	calls   *prometheus.CounterVec
	ok      prometheus.Counter
	seconds prometheus.Observer
}

func (m *metrics) forRoute(function string, route functions.Route) *routeMetrics {
	labels := prometheus.Labels{"function": function, "method": route.Method, "route": route.Path}
	calls := m.calls.MustCurryWith(labels)
	return &routeMetrics{calls: calls, ok: calls.WithLabelValues("200"), seconds: m.seconds.With(labels)}
}

func (m *routeMetrics) observe(status int, took time.Duration) {
	m.seconds.Observe(took.Seconds())
	if status == http.StatusOK {
		m.ok.Inc()
	} else {
		m.calls.WithLabelValues(strconv.Itoa(status)).Inc()
	}
}
