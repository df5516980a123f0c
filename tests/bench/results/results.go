// Package results keeps what the benchmarks measured beside Postern's peers, and shows it in the manual as a table and a chart.
// The benchmarks write results.json with [Record]. Start at [Results.Pages].
package results

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
)

// The files, from the root of the repository.
const (
	File      = "tests/bench/results/results.json"
	tablePage = "docs/performance.md"
	chartFile = "docs/images/comparison.svg"
)

// Results are the rows of the comparison, in the order in which they are shown.
type Results struct {
	Machine string `json:"machine"`
	Rows    []Row  `json:"rows"`
}

// A Row is what one piece of work cost a peer, and what it cost Postern in the same run.
type Row struct {
	// ID stays the same when a version or a count in the texts changes.
	ID      string  `json:"id"`
	Peer    string  `json:"peer"`
	Work    string  `json:"work"`
	Measure string  `json:"measure"`
	Unit    Unit    `json:"unit"`
	Theirs  float64 `json:"theirs"`
	Ours    float64 `json:"ours"`
}

// A Unit is what a row's figures count.
type Unit string

// The units.
const (
	Microseconds Unit = "µs"
	Milliseconds Unit = "ms"
	MiB          Unit = "MiB"
)

// show writes a figure with three digits, and a time in the unit that suits it.
func (u Unit) show(value float64) string {
	value = round(value, 3)
	switch {
	case u == Microseconds && value >= 1000:
		return Milliseconds.show(value / 1000)
	case u == Milliseconds && value >= 1000:
		return Unit("s").show(value / 1000)
	}
	decimals := max(0, 2-int(math.Floor(math.Log10(value))))
	return fmt.Sprintf("%.*f %s", decimals, value, u)
}

func round(value float64, digits int) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', digits, 64), 64) // it has just been formatted
	return rounded
}

// ratio says how many times Postern's figure goes into the peer's. It rounds down, so that it never flatters.
func (r Row) ratio() string {
	ratio := r.Theirs / r.Ours
	if ratio >= 20 {
		return fmt.Sprintf("%.0f", math.Floor(ratio))
	}
	return fmt.Sprintf("%.1f", math.Floor(ratio*10)/10)
}

func (r Row) check() error {
	if r.Theirs > 0 && r.Ours > 0 {
		return nil
	}
	return fmt.Errorf("%s: the figures are %g and %g, and both must be above zero", r.ID, r.Theirs, r.Ours)
}

// Read reads the results of the repository at root.
func Read(root string) (results Results, err error) {
	text, err := os.ReadFile(filepath.Join(root, File))
	if err != nil {
		return results, err
	}
	if err := json.Unmarshal(text, &results); err != nil {
		return results, fmt.Errorf("%s: %w", File, err)
	}
	for _, row := range results.Rows {
		if err := row.check(); err != nil {
			return results, fmt.Errorf("%s: %w", File, err)
		}
	}
	return results, nil
}

// Record puts a row in the place of the one that has its ID, or else last.
func Record(root, machine string, row Row) error {
	if err := row.check(); err != nil {
		return err
	}
	results, err := Read(root)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}

	results.Machine = machine
	row.Theirs, row.Ours = round(row.Theirs, 7), round(row.Ours, 7)
	if index := slices.IndexFunc(results.Rows, func(old Row) bool { return old.ID == row.ID }); index >= 0 {
		results.Rows[index] = row
	} else {
		results.Rows = append(results.Rows, row)
	}

	text, err := json.MarshalIndent(results, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(root, File), append(text, '\n'), 0o644)
}

// Pages gives the text that the manual's files should have, by their paths from root.
func (r Results) Pages(root string) (map[string]string, error) {
	page, err := os.ReadFile(filepath.Join(root, tablePage))
	if err != nil {
		return nil, err
	}
	withTable, err := r.replaceTable(string(page))
	if err != nil {
		return nil, err
	}
	chart, err := r.chart()
	return map[string]string{tablePage: withTable, chartFile: chart}, err
}

// opensGroup reports whether a row has another peer or other work than the one above it.
func (r Results) opensGroup(index int) bool {
	return index == 0 || r.Rows[index].Peer != r.Rows[index-1].Peer || r.Rows[index].Work != r.Rows[index-1].Work
}
