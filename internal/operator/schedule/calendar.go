package schedule

import (
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // CRON_TZ must work in an image that has no zone files

	"github.com/robfig/cron/v3"

	"postern.dev/postern/internal/operator/binding"
)

// A calendar lists due times, none before start.
type calendar interface {
	// latest gives the last due time up to now, or zero.
	latest(start, now time.Time) time.Time
	// next gives the first due time after now.
	next(start, now time.Time) time.Time
}

func parseCalendar(timing binding.Timing) (calendar, error) {
	if timing.Cron == "" {
		if timing.Every < time.Second {
			return nil, errors.New("it needs an interval of at least a second, or a cron expression")
		}
		return interval(timing.Every), nil
	}
	fields := strings.Fields(timing.Cron)
	if len(fields) == 0 || !strings.Contains(fields[0], "TZ=") {
		fields = append([]string{"CRON_TZ=UTC"}, fields...)
	}
	if len(fields) < 2 { // the parser panics on a zone alone
		return nil, fmt.Errorf("cron %q has no fields", timing.Cron)
	}
	parsed, err := cron.ParseStandard(strings.Join(fields, " "))
	if err != nil {
		return nil, fmt.Errorf("cron %q: %w", timing.Cron, err)
	}
	if _, fixed := parsed.(*cron.SpecSchedule); !fixed {
		return nil, fmt.Errorf("cron %q is an interval: use Every", timing.Cron)
	}
	if parsed.Next(time.Unix(0, 0)).IsZero() {
		return nil, fmt.Errorf("cron %q is never due", timing.Cron)
	}
	return crontab{parsed}, nil
}

type interval time.Duration

func (i interval) latest(start, now time.Time) time.Time {
	if now.Before(start) {
		return time.Time{}
	}
	return start.Add(now.Sub(start).Truncate(time.Duration(i)))
}

func (i interval) next(start, now time.Time) time.Time {
	if now.Before(start) {
		return start
	}
	return i.latest(start, now).Add(time.Duration(i))
}

type crontab struct{ cron.Schedule }

// latest looks back over a doubling window, since cron can only step forwards.
func (c crontab) latest(start, now time.Time) (due time.Time) {
	const longestGap = 10 * 365 * 24 * time.Hour // above that of 29 February
	for window := time.Minute; due.IsZero() && window < 2*longestGap; window *= 2 {
		for t := c.next(start, now.Add(-window)); !t.IsZero() && !t.After(now); t = c.Next(t) {
			due = t
		}
	}
	return due
}

func (c crontab) next(start, now time.Time) time.Time {
	if now.Before(start) {
		now = start.Add(-time.Nanosecond)
	}
	return c.Next(now)
}
