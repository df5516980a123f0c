package blueprint_test

import (
	"strings"
	"testing"
	"time"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/preview/blueprint"
)

func TestSleepIsDueOutsideWorkingHoursInTheirZone(t *testing.T) {
	t.Parallel()
	office := &blueprint.WorkingHours{From: "08:00", To: "19:00", TimeZone: "Europe/Berlin"}
	nights := &blueprint.WorkingHours{Days: []string{"Sat"}, From: "22:00", To: "06:00", TimeZone: "UTC"}
	for name, c := range map[string]struct {
		hours *blueprint.WorkingHours
		now   string
		idle  time.Duration
		want  bool
	}{
		"the last minute in winter":    {office, "2026-01-14T17:59:00Z", 9 * time.Hour, false},
		"the end in winter":            {office, "2026-01-14T18:00:00Z", 9 * time.Hour, true},
		"the end in summer":            {office, "2026-07-15T17:00:00Z", 9 * time.Hour, true},
		"the start":                    {office, "2026-07-15T06:00:00Z", 9 * time.Hour, false},
		"a Saturday":                   {office, "2026-07-18T10:00:00Z", 9 * time.Hour, true},
		"woken at night":               {office, "2026-07-15T21:00:00Z", 59 * time.Minute, false},
		"past midnight":                {nights, "2026-07-19T05:00:00Z", 9 * time.Hour, false},
		"the morning before the shift": {nights, "2026-07-18T05:00:00Z", 9 * time.Hour, true},
		"no hours":                     {nil, "2026-07-18T05:00:00Z", 900 * time.Hour, false},
	} {
		now := must.Get(time.Parse(time.RFC3339, c.now))(t)
		if got := (blueprint.Sleep{WorkingHours: c.hours}).Due(now.Add(-c.idle), now); got != c.want {
			t.Errorf("%s: due is %t", name, got)
		}
	}
}

func TestBadWorkingHoursAreEachNamed(t *testing.T) {
	t.Parallel()
	hours := &blueprint.WorkingHours{Days: []string{"Monday"}, From: "8:00", To: "25:00", TimeZone: "Berlin"}
	err := blueprint.Blueprint{Sleep: blueprint.Sleep{WorkingHours: hours}}.Validate()
	for _, want := range []string{`days: "Monday"`, `from: "8:00"`, `to: "25:00"`, `timeZone: "Berlin"`} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %s in: %v", want, err)
		}
	}
}
