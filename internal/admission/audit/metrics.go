package audit

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
)

var (
	findingsMetric = prometheus.NewDesc("postern_audit_findings",
		"Findings of the last audit, by action: deny, warn, audit, error for a policy's own failure, or excused by an exception.",
		[]string{"policy", "action"}, nil)
	objectsMetric = prometheus.NewDesc("postern_audit_objects",
		"Objects that the last audit judged, by result: clean or violating.", []string{"result"}, nil)
	problemsMetric = prometheus.NewDesc("postern_audit_problems", "What the last audit had to leave out, up to 20.", nil, nil)
	finishedMetric = prometheus.NewDesc("postern_audit_finished_timestamp_seconds", "When the last audit finished.", nil, nil)
	durationMetric = prometheus.NewDesc("postern_audit_duration_seconds", "How long the last audit took, over all its ticks.", nil, nil)
)

// Metrics is a collector of the last whole audit, whichever process made it. It has nothing until one has finished.
type Metrics struct{ last atomic.Pointer[Summary] }

func (m *Metrics) show(last *Summary) {
	if m != nil && last != nil {
		m.last.Store(last)
	}
}

// Describe implements [prometheus.Collector].
func (m *Metrics) Describe(to chan<- *prometheus.Desc) {
	for _, metric := range []*prometheus.Desc{findingsMetric, objectsMetric, problemsMetric, finishedMetric, durationMetric} {
		to <- metric
	}
}

// Collect implements [prometheus.Collector].
func (m *Metrics) Collect(to chan<- prometheus.Metric) {
	last := m.last.Load()
	if last == nil {
		return
	}
	gauge := func(metric *prometheus.Desc, value float64, labels ...string) {
		to <- prometheus.MustNewConstMetric(metric, prometheus.GaugeValue, value, labels...)
	}
	gauge(objectsMetric, float64(last.Objects-last.Violating), "clean")
	gauge(objectsMetric, float64(last.Violating), "violating")
	gauge(problemsMetric, float64(len(last.Problems)))
	gauge(finishedMetric, float64(last.Finished.Unix()))
	gauge(durationMetric, last.Finished.Sub(last.Started).Seconds())

	for policy, c := range last.ByPolicy() {
		for action, count := range map[string]int{"deny": c.Deny, "warn": c.Warn, "audit": c.Audit, "error": c.Errors, "excused": c.Excused} {
			gauge(findingsMetric, float64(count), policy, action)
		}
	}
}
