package schedule

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"postern.dev/postern/capability"
	"postern.dev/postern/internal/operator/binding"
	"postern.dev/postern/internal/state/item"
)

const layout = "01-02 15:04"

func at(text string) time.Time {
	parsed, _ := time.Parse("2006-"+layout, "2030-"+text)
	return parsed
}

// claim makes the schedule anew, as a restart or another Lambda instance would.
func claim(t *testing.T, timing binding.Timing, items capability.Store, now string) (Claim, error) {
	t.Helper()
	s, err := New(&binding.Schedule{Name: "s", Timing: timing})
	if err != nil {
		return Claim{}, err
	}
	return s.Claim(t.Context(), items, at(now))
}

func TestDueTimes(t *testing.T) {
	for name, tc := range map[string]struct {
		timing     binding.Timing
		asked, due []string
		next       string
	}{
		"an interval starts when first seen, and does not drift": {binding.Timing{Every: time.Hour},
			[]string{"01-01 00:10", "01-01 01:09", "01-01 01:25", "01-01 01:26"}, []string{"01-01 00:10", "01-01 01:10"}, "01-01 02:10"},
		"only the latest missed time is made up": {binding.Timing{Every: time.Hour},
			[]string{"01-01 00:00", "01-09 05:30", "01-09 05:31"}, []string{"01-01 00:00", "01-09 05:00"}, "01-09 06:00"},
		"a start in the future": {binding.Timing{Every: time.Hour, Start: at("01-02 00:00")},
			[]string{"01-01 00:00", "01-01 23:59"}, nil, "01-02 00:00"},
		"a clock that goes back repeats nothing": {binding.Timing{Every: time.Hour},
			[]string{"01-01 00:00", "01-01 02:00", "01-01 01:00", "01-01 02:00"}, []string{"01-01 00:00", "01-01 02:00"}, "01-01 03:00"},
		"a finished schedule stays finished": {binding.Timing{Every: time.Hour, Completions: 2},
			[]string{"01-01 00:00", "01-01 01:00", "01-01 02:00", "06-01 00:00"}, []string{"01-01 00:00", "01-01 01:00"}, ""},
		"cron waits for its first time": {binding.Timing{Cron: "30 2 * * *"},
			[]string{"01-01 03:00", "01-02 02:29", "01-02 02:30", "03-01 00:00"}, []string{"01-02 02:30", "02-28 02:30"}, "03-01 02:30"},
		"cron counts its start": {binding.Timing{Cron: "@daily", Start: at("01-05 00:00")},
			[]string{"01-01 00:00", "01-04 12:00", "01-05 00:01"}, []string{"01-05 00:00"}, "01-06 00:00"},
		"cron in a zone, over a change of clocks": {binding.Timing{Cron: "CRON_TZ=Europe/Oslo 0 9 * * *"},
			[]string{"03-30 00:00", "03-30 12:00", "03-31 12:00"}, []string{"03-30 08:00", "03-31 07:00"}, "04-01 07:00"},
		"a local time that the clocks skip is not due": {binding.Timing{Cron: "CRON_TZ=Europe/Oslo 30 2 * * *"},
			[]string{"03-30 12:00", "03-31 12:00"}, nil, "04-01 00:30"},
		"a local time that the clocks repeat is due twice": {binding.Timing{Cron: "CRON_TZ=Europe/Oslo 30 2 * * *"},
			[]string{"10-26 12:00", "10-27 00:45", "10-27 01:45"}, []string{"10-27 00:30", "10-27 01:30"}, "10-28 01:30"},
	} {
		t.Run(name, func(t *testing.T) {
			items := item.InMemory(time.Now)
			var due []string
			var next time.Time
			for _, now := range tc.asked {
				got, err := claim(t, tc.timing, items, now)
				if err != nil {
					t.Fatal(err)
				}
				next = got.Next
				if !got.Due.IsZero() {
					due = append(due, got.Due.UTC().Format(layout))
				}
			}
			finished := tc.timing.Completions > 0
			if !slices.Equal(due, tc.due) || next.IsZero() != finished || !finished && !next.Equal(at(tc.next)) {
				t.Errorf("due %q, next %s; want %q, %s", due, next, tc.due, tc.next)
			}
		})
	}
}

func TestOneOfManyClaimsEachDueTime(t *testing.T) {
	items := item.InMemory(time.Now)
	for _, now := range []string{"01-01 00:00", "01-01 01:00"} {
		var winners atomic.Int32
		var claimants sync.WaitGroup
		for range 20 {
			claimants.Go(func() {
				if got, err := claim(t, binding.Timing{Every: time.Hour}, items, now); err != nil {
					t.Error(err)
				} else if !got.Due.IsZero() {
					winners.Add(1)
				}
			})
		}
		claimants.Wait()
		if winners.Load() != 1 {
			t.Errorf("%d claimed %s", winners.Load(), now)
		}
	}
}

func TestStoredProgress(t *testing.T) {
	for stored, want := range map[string]string{
		`{"format":1,"since":"2030-01-01T00:00:00Z","claimed":"2030-01-01T05:00:00Z","runs":6}`: "",
		`{"format":2,"runs":"many"}`: "has format 2",
		`not JSON`:                   "damaged",
	} {
		items := item.InMemory(time.Now)
		if _, err := items.Set(t.Context(), "s", []byte(stored), capability.Forever); err != nil {
			t.Fatal(err)
		}
		got, err := claim(t, binding.Timing{Every: time.Hour}, items, "01-01 05:59")
		if !got.Due.IsZero() || (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: claimed %s, error %v", stored, got.Due, err)
		}
		if item, _ := items.Get(t.Context(), "s"); string(item.Value) != stored {
			t.Errorf("%s became %s", stored, item.Value)
		}
	}
}

func TestBadTimingsAreRefused(t *testing.T) {
	for expression, want := range map[string]string{
		"* * * *": "expected exactly 5 fields", "0 0 30 2 *": "never due", "@every 1m": "use Every",
		"TZ=UTC": "no fields", " ": "no fields", "CRON_TZ=Mars/Olympus 0 0 * * *": "Mars/Olympus",
	} {
		_, err := New(&binding.Schedule{Name: "s", Timing: binding.Timing{Cron: expression}})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", expression, err, want)
		}
	}
}

func FuzzParseCalendar(f *testing.F) {
	for _, seed := range []string{"*/5 1-3 * JAN MON", "@hourly", "TZ=", "TZ=UTC\t@daily", "0 0 29 2 *"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, expression string) {
		parsed, err := parseCalendar(binding.Timing{Cron: expression})
		if now := at("06-01 00:00"); err == nil && (parsed.latest(time.Time{}, now).After(now) || !parsed.next(time.Time{}, now).After(now)) {
			t.Errorf("%q is due on the wrong side of now", expression)
		}
	})
}
