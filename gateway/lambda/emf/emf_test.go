package emf_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"postern.dev/postern/gateway/lambda/emf"
)

func TestFlushWritesOnlyNews(t *testing.T) {
	registry := prometheus.NewRegistry()
	with := promauto.With(registry)
	calls := with.NewCounterVec(prometheus.CounterOpts{Name: "calls_total"}, []string{"code", "policy", "verdict"})
	seconds := with.NewHistogram(prometheus.HistogramOpts{Name: "call_seconds"})
	stale := with.NewGauge(prometheus.GaugeOpts{Name: "stale"})
	var output strings.Builder
	writer := emf.NewWriter(&output, registry, "shop")

	const head = `{"_aws":{"Timestamp":`
	for _, step := range []struct {
		name string
		at   int64 // seconds
		do   func()
		want []string
	}{
		{"a gauge is news at first", 1, func() {}, []string{
			`1000,"CloudWatchMetrics":[{"Namespace":"Postern","Dimensions":[["module"]],` +
				`"Metrics":[{"Name":"stale","Unit":"None"}]}]},"module":"shop","stale":[0]}`,
		}},
		{"only a label with few values, and a value, is a dimension", 2, func() { calls.WithLabelValues("200", "team", "").Add(3) }, []string{
			`2000,"CloudWatchMetrics":[{"Namespace":"Postern","Dimensions":[["module","code"]],` +
				`"Metrics":[{"Name":"calls_total","Unit":"Count"}]}]},"calls_total":[3],"code":"200","module":"shop","policy":"team","verdict":""}`,
		}},
		{"nothing changed", 3, func() {}, nil},
		{"a counter gives its increase", 4, func() { calls.WithLabelValues("200", "team", "").Inc() }, []string{
			`4000,"CloudWatchMetrics":[{"Namespace":"Postern","Dimensions":[["module","code"]],` +
				`"Metrics":[{"Name":"calls_total","Unit":"Count"}]}]},"calls_total":[1],"code":"200","module":"shop","policy":"team","verdict":""}`,
		}},
		{"a histogram keeps its count and its sum", 5, func() { seconds.Observe(0.25); seconds.Observe(0.75) }, []string{
			`5000,"CloudWatchMetrics":[{"Namespace":"Postern","Dimensions":[["module"]],` +
				`"Metrics":[{"Name":"call_seconds","Unit":"Seconds"}]}]},"call_seconds":[0.5,0.5],"module":"shop"}`,
		}},
		{"a gauge is repeated after a minute", 61, func() {}, []string{
			`61000,"CloudWatchMetrics":[{"Namespace":"Postern","Dimensions":[["module"]],` +
				`"Metrics":[{"Name":"stale","Unit":"None"}]}]},"module":"shop","stale":[0]}`,
		}},
		{"what JSON cannot hold is left out", 62, func() { stale.Set(math.NaN()) }, nil},
	} {
		output.Reset()
		step.do()
		if err := writer.Flush(time.Unix(step.at, 0)); err != nil {
			t.Fatalf("%s: %v", step.name, err)
		}
		var got []string
		for line := range strings.Lines(output.String()) {
			got = append(got, strings.TrimPrefix(strings.TrimSpace(line), head))
		}
		if diff := cmp.Diff(step.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", step.name, diff)
		}
	}
}
