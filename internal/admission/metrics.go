package admission

import (
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"postern.dev/postern/internal/fault"
)

type metrics struct {
	reviews          *prometheus.HistogramVec
	findings, errors *prometheus.CounterVec
}

func newMetrics(registerer prometheus.Registerer) (*metrics, error) {
	m := &metrics{
		reviews: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "postern_admission_review_seconds",
			Help:    "Time to judge a review, by its real verdict, also in shadow mode.",
			Buckets: prometheus.ExponentialBuckets(0.0001, 4, 9),
		}, []string{"phase", "verdict"}),
		findings: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "postern_admission_findings_total",
			Help: "Reviews in which a policy or capability acted: deny, warn, audit, mutate, or excused by an exception.",
		}, []string{"policy", "action"}),
		errors: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "postern_admission_errors_total",
			Help: "Failures of a policy or capability, whatever its onError, by cause: error, timeout or memory.",
		}, []string{"policy", "cause"}),
	}
	if registerer == nil {
		return m, nil
	}
	return m, errors.Join(registerer.Register(m.reviews), registerer.Register(m.findings), registerer.Register(m.errors))
}

func (m *metrics) observe(d *Decision, took time.Duration) {
	m.reviews.WithLabelValues(string(d.Phase), d.Verdict()).Observe(took.Seconds())
	for i, finding := range d.Findings {
		if i == 0 || finding.Policy != d.Findings[i-1].Policy || finding.Action != d.Findings[i-1].Action {
			m.findings.WithLabelValues(finding.Policy, string(finding.Action)).Inc()
		}
	}
	for _, name := range d.Mutators {
		m.findings.WithLabelValues(name, "mutate").Inc()
	}
	for _, excuse := range d.Excused {
		m.findings.WithLabelValues(excuse.Policy, "excused").Inc()
	}
}

func (m *metrics) failed(policy string, err error) {
	cause := "error"
	switch fault.KindOf(err) {
	case fault.Timeout:
		cause = "timeout"
	case fault.TooLarge:
		cause = "memory"
	}
	m.errors.WithLabelValues(policy, cause).Inc()
}
