package chartrepo

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"postern.dev/postern/internal/config/memory"
	"postern.dev/postern/internal/fault"
)

func TestAChartWithTooManyEntriesIsRefusedAndItsNeighbourIsNot(t *testing.T) {
	t.Parallel()
	for format, text := range map[string]string{
		"JSON": `{"entries": {"large": [` + strings.Repeat(`{"digest": "0123456789"},`, maxParsedBytes/20) + `{}],
			"a.b": [{"version": "1.0.0", "urls": ["a.tgz"]}]}}`,
		"YAML": "entries:\n  large:\n" + strings.Repeat("  - digest: 0123456789\n", maxParsedBytes/20) +
			"  a.b:\n  - {version: 1.0.0, urls: [a.tgz]}\n",
	} {
		if entry, err := findEntry(t.Context(), []byte(text), Chart{Name: "a.b", Version: "1.0.0"}); err != nil || entry.Version != "1.0.0" {
			t.Errorf("%s: got %v, %v", format, entry, err)
		}
		for name, want := range map[string]fault.Kind{"large": fault.TooLarge, "absent": fault.Invalid} {
			if _, err := findEntry(t.Context(), []byte(text), Chart{Name: name}); fault.KindOf(err) != want {
				t.Errorf("%s, %s: got %v", format, name, err)
			}
		}
	}
}

func TestParsingAnIndexCountsAgainstTheCallsMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := memory.NewBudget(100, 0)
		budget.Lease().TryGrow(100)
		for _, text := range []string{`{"entries": {"a": [{"version": "1.0.0"}]}}`, "entries: {a: [{version: 1.0.0}]}"} {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			ctx, release := budget.Attach(ctx)
			if _, err := findEntry(ctx, []byte(text), Chart{Name: "a"}); fault.KindOf(err) != fault.Overloaded {
				t.Errorf("%s: got %v", text, err)
			}
			release()
			cancel()
		}
	})
}
