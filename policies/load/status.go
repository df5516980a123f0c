package load

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"postern.dev/postern/policies"
	"postern.dev/postern/policies/stored"
)

// Status is a Loader's health.
type Status struct {
	Revision string         `json:"revision"`
	Sources  []SourceStatus `json:"sources"`
	// Error is why the newest content is not serving.
	Error string `json:"error,omitempty"`
	// Notices are those of the set that is serving.
	Notices policies.Notices `json:"notices,omitempty"`
}

// SourceStatus is the health of one source.
type SourceStatus struct {
	Source string `json:"source"`
	// Revision is the one that the serving bundle's manifest states.
	Revision string    `json:"revision,omitempty"`
	Checked  time.Time `json:"checked"`
	Error    string    `json:"error,omitempty"`
}

// Status reports the last poll.
func (l *Loader) Status() Status { return *l.status.Load() }

// Err names the sources that are stale, and the places of what is not enforced. It quotes none of their content,
// so that anyone may see it.
func (l *Loader) Err() error {
	var errs []error
	for _, s := range l.Status().Sources {
		if s.Error != "" {
			errs = append(errs, fmt.Errorf("%s failed to reload, and its last good bundle is serving", s.Source))
		}
	}
	if unenforced := l.Status().Notices.Unenforced(); len(unenforced) > 0 {
		errs = append(errs, fmt.Errorf("not enforced: %s; the log and postern doctor say why", places(unenforced)))
	}
	return errors.Join(errs...)
}

func places(notices policies.Notices) string {
	const most = 10
	var all []string
	for _, notice := range notices[:min(len(notices), most)] {
		all = append(all, notice.Position())
	}
	if len(notices) > most {
		all = append(all, fmt.Sprintf("%d more", len(notices)-most))
	}
	return strings.Join(all, ", ")
}

// notify tells of each notice once, and not again at every reload.
func (l *Loader) notify(before, set *policies.Set) {
	news := slices.DeleteFunc(slices.Clone(set.Notices), func(notice policies.Notice) bool {
		return before != nil && slices.Contains(before.Notices, notice)
	})
	if l.options.Notify != nil {
		l.options.Notify(news)
		return
	}
	for _, notice := range news {
		if notice.Unenforced {
			l.options.Log.Error("part of the policies is not enforced", "at", notice.Position(), "reason", notice.Message)
		} else {
			l.options.Log.Warn("a policy may not do what was meant", "at", notice.Position(), "reason", notice.Message)
		}
	}
}

func (l *Loader) publish(compileErr, err error) {
	set := l.current.Load()
	if set == nil {
		return
	}
	status := Status{Revision: set.Revision, Error: errorText(err), Notices: set.Notices}
	for i, source := range l.sources {
		failure := source.Err
		if failure == nil && source.Latest != l.serving[i] {
			failure = compileErr
		}
		status.Sources = append(status.Sources, SourceStatus{source.Name(), l.serving[i].Revision, source.Checked, errorText(failure)})
		l.metrics.polled(source.Name(), failure)
	}
	if l.options.Cluster != nil {
		status.Sources = append(status.Sources, SourceStatus{Source: stored.Address, Checked: l.cluster.checked, Error: errorText(l.cluster.err)})
		l.metrics.polled(stored.Address, l.cluster.err)
	}
	// A lasting failure is logged once, not at every poll.
	if before := l.status.Swap(&status); err != nil && (before == nil || before.Error != status.Error) {
		l.metrics.reloads.WithLabelValues("failure").Inc()
		l.options.Log.Error("policies failed to reload; the last good ones are serving", "revision", set.Revision, "error", err)
	}
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

type loaderMetrics struct {
	selfChecks           *prometheus.CounterVec
	reloads              *prometheus.CounterVec
	stale, info, notices *prometheus.GaugeVec
	policies, loadedAt   prometheus.Gauge
}

func newLoaderMetrics() *loaderMetrics {
	gauge := func(name, help string) prometheus.GaugeOpts { return prometheus.GaugeOpts{Name: name, Help: help} }
	return &loaderMetrics{
		selfChecks: newSelfCheckCounter(),
		reloads: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "postern_policy_reloads_total", Help: "Loads of the policies, by result. A failure that lasts counts once.",
		}, []string{"result"}),
		stale: prometheus.NewGaugeVec(
			gauge("postern_policy_source_stale", "1 while a source fails to reload and its last good bundle serves."), []string{"source"}),
		info: prometheus.NewGaugeVec(gauge("postern_policy_revision", "1 for the revision that is serving."), []string{"revision"}),
		notices: prometheus.NewGaugeVec(
			gauge("postern_policy_notices", "What loading the serving policies found, by level: unenforced or warning."), []string{"level"}),
		policies: prometheus.NewGauge(gauge("postern_policies", "Policies and constraints that are loaded.")),
		loadedAt: prometheus.NewGauge(gauge("postern_policy_loaded_timestamp_seconds", "When the serving policies were loaded.")),
	}
}

func (m *loaderMetrics) register(registerer prometheus.Registerer) error {
	if registerer == nil {
		return nil
	}
	m.reloads.WithLabelValues("failure")
	var errs []error
	for _, collector := range []prometheus.Collector{m.reloads, m.selfChecks, m.stale, m.info, m.notices, m.policies, m.loadedAt} {
		errs = append(errs, registerer.Register(collector))
	}
	return errors.Join(errs...)
}

func (m *loaderMetrics) loaded(set *policies.Set, now time.Time) {
	m.reloads.WithLabelValues("success").Inc()
	m.info.Reset()
	m.info.WithLabelValues(set.Revision).Set(1)
	m.policies.Set(float64(len(set.Policies)))
	m.notices.WithLabelValues("unenforced").Set(float64(len(set.Notices.Unenforced())))
	m.notices.WithLabelValues("warning").Set(float64(len(set.Notices.Warnings())))
	m.loadedAt.Set(float64(now.Unix()))
}

func (m *loaderMetrics) polled(source string, failure error) {
	stale := 0.0
	if failure != nil {
		stale = 1
	}
	m.stale.WithLabelValues(source).Set(stale)
}
