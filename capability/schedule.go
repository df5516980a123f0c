package capability

import (
	"context"
	"time"

	"postern.dev/postern/internal/operator/binding"
)

// A Schedule runs a callback at most once per due time, across replicas,
// restarts and Lambda invocations. Each due time is claimed in the cluster
// first, so a run that fails is not repeated, and the schedule goes on. Of the
// times missed while nothing ran, only the latest is made up.
type Schedule struct{ declared *binding.Schedule }

// Every declares a schedule that is due at its start, and after each interval
// of at least a second. The name keys its progress, so it must not change.
func (c *Capability) Every(name string, interval time.Duration) Schedule {
	return c.schedule(callerPosition(), name, binding.Timing{Every: interval})
}

// Cron declares a schedule from five cron fields or a word such as @daily. Times
// are in UTC, unless the expression begins like "CRON_TZ=Europe/Oslo ".
func (c *Capability) Cron(name, expression string) Schedule {
	return c.schedule(callerPosition(), name, binding.Timing{Cron: expression})
}

func (c *Capability) schedule(position, name string, timing binding.Timing) Schedule {
	declared := &binding.Schedule{Position: position, Name: name, Timing: timing}
	c.declared().Schedules = append(c.declared().Schedules, declared)
	return Schedule{declared}
}

// StartingAt sets the start, which is otherwise when the schedule is first seen.
func (s Schedule) StartingAt(start time.Time) Schedule {
	s.declared.Timing.Start = start
	return s
}

// Times ends the schedule for good after that many runs, failed ones included.
// Zero means no end.
func (s Schedule) Times(completions int) Schedule {
	s.declared.Timing.Completions = completions
	return s
}

// Run sets the callback.
func (s Schedule) Run(callback func(context.Context, *Tick) error) {
	if callback != nil {
		s.declared.Run = func(ctx context.Context, due time.Time) error {
			return callback(ctx, &Tick{Env: envOf(ctx), Due: due})
		}
	}
}

// A Tick is what a schedule's callback sees.
type Tick struct {
	Env
	// Due is the time that this run stands for, which may have passed a while ago.
	Due time.Time
}
