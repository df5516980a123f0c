package blueprint

import (
	"slices"
	"time"
	_ "time/tzdata" // neither the image nor Lambda need have the zones

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/fault"
)

const (
	clockLayout = "15:04"
	// overtime is how long a push or a wake keeps an environment up outside working hours.
	overtime = time.Hour
)

// weekdays is indexed by [time.Weekday].
var weekdays = []string{"Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat"}

// Sleep says when environments are put to sleep. With the zero value, that is only on request.
type Sleep struct {
	After        metav1.Duration `json:"after,omitzero" doc:"how long after its last push or wake an environment goes to sleep"`
	WorkingHours *WorkingHours   `json:"workingHours,omitempty" doc:"outside these, an environment goes to sleep an hour after its last push or wake"`
}

// WorkingHours are the same span of each working day. One that ends before it starts runs past midnight.
type WorkingHours struct {
	Days     []string `json:"days,omitempty" enum:"Mon,Tue,Wed,Thu,Fri,Sat,Sun" doc:"the days on which they start; unless set, Mon to Fri"`
	From     string   `json:"from" doc:"when they start, such as 08:00"`
	To       string   `json:"to" doc:"when they end, such as 19:00"`
	TimeZone string   `json:"timeZone" doc:"the name of a time zone, such as Europe/Berlin"`
}

// Due reports whether an environment that was last pushed to or woken at lastActive should be asleep now.
func (s Sleep) Due(lastActive, now time.Time) bool {
	idle := now.Sub(lastActive)
	if s.After.Duration > 0 && idle >= s.After.Duration {
		return true
	}
	return s.WorkingHours != nil && idle >= overtime && !s.WorkingHours.include(now)
}

// include goes by the zone's wall clock, so the hours follow its daylight saving time.
func (w WorkingHours) include(now time.Time) bool {
	zone, err := time.LoadLocation(w.TimeZone)
	if err != nil {
		return true // Validate refuses such a zone
	}
	local := now.In(zone)
	clock, today := local.Format(clockLayout), local.Weekday()
	if w.From < w.To {
		return w.startOn(today) && w.From <= clock && clock < w.To
	}
	yesterday := (today + 6) % 7
	return (w.startOn(today) && w.From <= clock) || (w.startOn(yesterday) && clock < w.To)
}

func (w WorkingHours) startOn(day time.Weekday) bool {
	if len(w.Days) == 0 {
		return day != time.Saturday && day != time.Sunday
	}
	return slices.Contains(w.Days, weekdays[day])
}

func (s Sleep) check(p *fault.Problems) {
	p.Require(s.After.Duration >= 0, "sleep.after: must not be negative")
	hours := s.WorkingHours
	if hours == nil {
		return
	}

	for _, day := range hours.Days {
		p.Require(slices.Contains(weekdays, day), "sleep.workingHours.days: %q is not Mon, Tue, Wed, Thu, Fri, Sat or Sun", day)
	}
	p.Require(isClock(hours.From), "sleep.workingHours.from: %q is not a time such as 08:00", hours.From)
	p.Require(isClock(hours.To), "sleep.workingHours.to: %q is not a time such as 19:00", hours.To)
	// Replicas may differ in their local zone.
	_, err := time.LoadLocation(hours.TimeZone)
	p.Require(err == nil && hours.TimeZone != "" && hours.TimeZone != "Local",
		"sleep.workingHours.timeZone: %q is not a zone such as Europe/Berlin or UTC", hours.TimeZone)
}

// isClock wants two digits for the hour, so that times compare as text.
func isClock(text string) bool {
	_, err := time.Parse(clockLayout, text)
	return err == nil && len(text) == len(clockLayout)
}
