package operator

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"postern.dev/postern/internal/operator/binding"
)

// A callVerdict is how a callback ended.
type callVerdict string

const (
	succeeded callVerdict = "ok"
	mutated   callVerdict = "mutated"
	denied    callVerdict = "denied"
	postponed callVerdict = "retry"
	failed    callVerdict = "error"
	panicked  callVerdict = "panic"
	timedOut  callVerdict = "timeout"
)

func verdictOf(err error) callVerdict {
	switch {
	case err == nil:
		return succeeded
	case errors.As(err, new(binding.RetryAfter)):
		return postponed
	case errors.Is(err, errPanicked):
		return panicked
	case errors.Is(err, context.DeadlineExceeded):
		return timedOut
	}
	return failed
}

type metrics struct {
	calls       *prometheus.HistogramVec
	watchStates *prometheus.CounterVec
	watchHeard  *prometheus.GaugeVec
	leading     prometheus.Gauge
}

func newMetrics(registerer prometheus.Registerer) *metrics {
	with := promauto.With(registerer)
	return &metrics{
		calls: with.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "postern_capability_call_duration_seconds",
			Help:    "Time in a capability's callbacks, by verdict: ok, mutated, denied, retry, error, panic or timeout.",
			Buckets: prometheus.ExponentialBuckets(0.00025, 4, 10),
		}, []string{"capability", "action", "verdict"}),
		watchStates: with.NewCounterVec(prometheus.CounterOpts{
			Name: "postern_capability_watch_states_total",
			Help: "Changes in the state of capabilities' watches: listed, relisted, connected, reconnected, list_failed or watch_failed.",
		}, []string{"kind", "state"}),
		watchHeard: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "postern_capability_watch_last_heard_timestamp_seconds",
			Help: "When a list, an event or a bookmark last arrived.",
		}, []string{"kind"}),
		leading: with.NewGauge(prometheus.GaugeOpts{
			Name: "postern_capability_leader",
			Help: "1 while this replica holds the watches.",
		}),
	}
}

func (m *metrics) observe(capability string, action binding.Action, v callVerdict, took time.Duration) {
	m.calls.WithLabelValues(capability, string(action), string(v)).Observe(took.Seconds())
}
