// Package emf writes Prometheus metrics in CloudWatch's embedded metric format,
// for a process that is frozen between calls and so cannot be scraped.
// Start at [Writer.Flush].
//
// It is not part of the Go API that Postern promises to keep.
package emf

import (
	"bytes"
	"encoding/json"
	"io"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
)

const (
	namespace = "Postern"
	// maxValues is CloudWatch's limit for one metric on one line.
	maxValues = 100
	// An unchanged gauge is repeated this often, so that an alarm on it has data.
	gaugeInterval = time.Minute
)

// dimensionLabels have few values. CloudWatch bills each combination of
// dimensions as a metric, so other labels stay in the line, for log queries.
var dimensionLabels = []string{"code", "function", "phase", "result", "state", "verdict"}

// A Writer reports what has changed since its last flush.
type Writer struct {
	output  io.Writer
	metrics prometheus.Gatherer
	module  string

	mu   sync.Mutex
	last map[string]reading // by series
}

type reading struct {
	value float64
	count uint64
	at    time.Time
}

// NewWriter makes a writer whose metrics all have the dimension "module".
func NewWriter(output io.Writer, metrics prometheus.Gatherer, module string) *Writer {
	return &Writer{output: output, metrics: metrics, module: module, last: map[string]reading{}}
}

// Flush writes a line for each series that has changed.
func (w *Writer) Flush(now time.Time) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	families, gatherErr := w.metrics.Gather() // what it could gather is still good
	var lines bytes.Buffer
	encoder := json.NewEncoder(&lines)
	for _, family := range families {
		for _, series := range family.GetMetric() {
			values := w.newValues(family, series, now)
			values = slices.DeleteFunc(values, func(v float64) bool { return math.IsNaN(v) || math.IsInf(v, 0) })
			if len(values) == 0 {
				continue
			}
			if err := encoder.Encode(w.line(family, series, values, now)); err != nil {
				return err
			}
		}
	}
	if _, err := lines.WriteTo(w.output); err != nil {
		return err
	}
	return gatherErr
}

func (w *Writer) newValues(family *dto.MetricFamily, series *dto.Metric, now time.Time) []float64 {
	key := seriesKey(family, series)
	last := w.last[key]
	switch family.GetType() {
	case dto.MetricType_COUNTER:
		value := series.GetCounter().GetValue()
		w.last[key] = reading{value: value}
		if value > last.value {
			return []float64{value - last.value}
		}
	case dto.MetricType_GAUGE:
		if value := series.GetGauge().GetValue(); value != last.value || now.Sub(last.at) >= gaugeInterval {
			w.last[key] = reading{value: value, at: now}
			return []float64{value}
		}
	case dto.MetricType_HISTOGRAM:
		return w.samples(key, series.GetHistogram().GetSampleSum(), series.GetHistogram().GetSampleCount())
	case dto.MetricType_SUMMARY:
		return w.samples(key, series.GetSummary().GetSampleSum(), series.GetSummary().GetSampleCount())
	}
	return nil
}

// samples reports each new observation as the mean of them all. A call usually makes one, which is then exact.
func (w *Writer) samples(key string, sum float64, count uint64) []float64 {
	last := w.last[key]
	w.last[key] = reading{value: sum, count: count}
	if count <= last.count {
		return nil
	}
	added := count - last.count
	return slices.Repeat([]float64{(sum - last.value) / float64(added)}, int(min(added, maxValues)))
}

func seriesKey(family *dto.MetricFamily, series *dto.Metric) string {
	parts := []string{family.GetName()}
	for _, label := range series.GetLabel() {
		parts = append(parts, label.GetValue())
	}
	return strings.Join(parts, "\xff")
}

type metadata struct {
	Timestamp         int64
	CloudWatchMetrics []directive
}

type directive struct {
	Namespace  string
	Dimensions [][]string
	Metrics    []definition
}

type definition struct{ Name, Unit string }

func (w *Writer) line(family *dto.MetricFamily, series *dto.Metric, values []float64, now time.Time) map[string]any {
	line := map[string]any{}
	dimensions := []string{"module"}
	for _, label := range series.GetLabel() {
		line[label.GetName()] = label.GetValue()
		if label.GetValue() != "" && slices.Contains(dimensionLabels, label.GetName()) { // CloudWatch drops a line with an empty one
			dimensions = append(dimensions, label.GetName())
		}
	}
	line["module"] = w.module
	line[family.GetName()] = values
	line["_aws"] = metadata{now.UnixMilli(), []directive{{namespace, [][]string{dimensions}, []definition{{family.GetName(), unit(family)}}}}}
	return line
}

func unit(family *dto.MetricFamily) string {
	switch name := strings.TrimSuffix(family.GetName(), "_total"); {
	case strings.HasSuffix(name, "_seconds"):
		return "Seconds"
	case strings.HasSuffix(name, "_bytes"):
		return "Bytes"
	case family.GetType() == dto.MetricType_COUNTER:
		return "Count"
	}
	return "None"
}
