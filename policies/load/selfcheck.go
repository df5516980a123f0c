package load

import (
	"github.com/prometheus/client_golang/prometheus"

	"postern.dev/postern/policies"
)

// newSelfCheckCounter starts both series at zero, so that an alert sees the first mismatch as an increase.
func newSelfCheckCounter() *prometheus.CounterVec {
	counter := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "postern_policy_self_checks_total", Help: "Results that were compared with plain evaluation, by match or mismatch.",
	}, []string{"result"})
	counter.WithLabelValues("match")
	counter.WithLabelValues("mismatch")
	return counter
}

// settingsFor gives each set a self-check of its own, so that a mismatch turns the shortcuts off for that set alone.
func (l *Loader) settingsFor(revision string) policies.Settings {
	report := func(rule, uid string, matched bool) {
		if matched {
			l.metrics.selfChecks.WithLabelValues("match").Inc()
			return
		}
		l.metrics.selfChecks.WithLabelValues("mismatch").Inc()
		l.options.Log.Error("a shortcut gave another result than plain evaluation; shortcuts are now off for these policies",
			"rule", rule, "uid", uid, "revision", revision)
	}
	settings := l.options.Settings
	settings.SelfCheck = &policies.SelfCheck{OneIn: l.options.SelfCheckOneIn, Report: report}
	return settings
}
