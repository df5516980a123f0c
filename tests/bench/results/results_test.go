package results

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"postern.dev/postern/internal/fault/must"
)

const repository = "../../.."

func TestTheManualShowsTheRecordedResults(t *testing.T) {
	recorded := must.Get(Read(repository))(t)
	for path, want := range must.Get(recorded.Pages(repository))(t) {
		got := string(must.Get(os.ReadFile(filepath.Join(repository, path)))(t))
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s differs from %s; run ./task bench:chart\n%s", path, File, diff)
		}
	}
}

func TestARowIsReplacedInPlaceAndItsFiguresHaveThreeDigits(t *testing.T) {
	root := t.TempDir()
	must.Succeed(t, os.MkdirAll(filepath.Join(root, filepath.Dir(File)), 0o755))
	for _, row := range []Row{
		{ID: "a", Peer: "Old", Unit: MiB, Theirs: 1, Ours: 1},
		{ID: "b", Peer: "P", Work: "w", Measure: "Start", Unit: Milliseconds, Theirs: 21412, Ours: 99.97},
		{ID: "c", Peer: "Q", Work: "w", Measure: "Memory", Unit: MiB, Theirs: 52, Ours: 52.3},
		{ID: "a", Peer: "P", Work: "w", Measure: "CPU", Unit: Microseconds, Theirs: 999.6, Ours: 360.4},
	} {
		must.Succeed(t, Record(root, "a laptop", row))
	}
	want := tableHead + `| P: w | CPU | 1.00 ms | 360 µs | 2.7 |
|  | Start | 21.4 s | 100 ms | 214 |
| Q: w | Memory | 52.0 MiB | 52.3 MiB | 0.9 |
`
	if diff := cmp.Diff(want, must.Get(Read(root))(t).table()); diff != "" {
		t.Error(diff)
	}
	if err := Record(root, "a laptop", Row{ID: "a", Theirs: 1, Ours: -0.2}); err == nil {
		t.Error("a figure below zero was recorded")
	}
}

func TestTheChartIsToScaleAndSaysInTextWhatItShows(t *testing.T) {
	results := Results{Rows: []Row{{Peer: "A & B", Work: "<pods>", Measure: "Memory", Unit: MiB, Theirs: 50, Ours: 100}}}
	var svg struct {
		Text string `xml:"desc"`
		Bars []struct {
			Width int `xml:"width,attr"`
		} `xml:"g>g>rect"`
	}
	must.Succeed(t, xml.Unmarshal([]byte(must.Get(results.chart())(t)), &svg))

	if text := strings.TrimSpace(svg.Text); text != "A & B, <pods>. Memory: 50.0 MiB, against Postern's 100 MiB, a ratio of 0.5." {
		t.Errorf("the text is %q", text)
	}
	if len(svg.Bars) != 2 || svg.Bars[0].Width != longestBar/2 || svg.Bars[1].Width != longestBar {
		t.Errorf("the bars are %v", svg.Bars)
	}
}
