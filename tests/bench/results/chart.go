package results

import (
	_ "embed"
	"math"
	"strings"
	"text/template"
)

// The chart's measures, in pixels. Those that do not depend on the results are in the template.
const (
	headHeight  = 70
	groupHeight = 32
	rowHeight   = 36
	footHeight  = 38
	longestBar  = 330
	shortestBar = 2
)

//go:embed chart.svg.tmpl
var chartTemplate string

type drawing struct {
	Machine string
	Height  int
	Rows    []drawnRow
}

type drawnRow struct {
	Row
	OpensGroup       bool
	Top              int
	TheirBar, OurBar bar
	Ratio            string
}

type bar struct {
	Length int
	Figure string
}

// chart draws a pair of bars for each row. Each pair has a scale of its own, since the rows' figures have nothing in common.
func (r Results) chart() (string, error) {
	drawn := drawing{Machine: r.Machine, Height: headHeight}
	for index, row := range r.Rows {
		if r.opensGroup(index) {
			drawn.Height += groupHeight
		}
		drawn.Rows = append(drawn.Rows, drawnRow{
			Row: row, OpensGroup: r.opensGroup(index), Top: drawn.Height,
			TheirBar: row.bar(row.Theirs), OurBar: row.bar(row.Ours), Ratio: row.ratio(),
		})
		drawn.Height += rowHeight
	}
	drawn.Height += footHeight

	layout, err := template.New("chart").Parse(chartTemplate)
	if err != nil {
		return "", err
	}
	var svg strings.Builder
	err = layout.Execute(&svg, drawn)
	return svg.String(), err
}

func (r Row) bar(value float64) bar {
	length := math.Round(longestBar * value / max(r.Theirs, r.Ours))
	return bar{Length: max(shortestBar, int(length)), Figure: r.Unit.show(value)}
}
