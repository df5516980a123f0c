// Package tick is the function that does the work that no request waits for, such as
// expiring environments. Each domain gives it a task. Start at New.
//
// It is not part of the Go API that Postern promises to keep.
package tick

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"reflect"
	"sync"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/state"
)

// Path is the function's route.
const Path = "/v1/tick"

// A Task is one domain's share of a tick, such as expiring environments or firing schedules.
type Task struct {
	Name string
	// Run does what it can before ctx ends, and says what it did even when it also fails.
	Run func(context.Context) ([]state.Action, error)
}

// A Report is what one tick did. One task's failure does not stop another, so it is part of a 200.
// The API, the log and the CLI's table call a task a chore.
type Report struct {
	OK    bool         `json:"ok" doc:"False if any task or action failed"`
	Tasks []TaskReport `json:"chores"`
}

// A TaskReport is one task's share of a Report.
type TaskReport struct {
	Name    string         `json:"name"`
	Actions []state.Action `json:"actions"`
	Error   string         `json:"error,omitempty" doc:"Why the task could not finish"`
}

// New makes the function. Its tasks run side by side, so that a slow one cannot use up another's time.
func New(tasks []Task, log *slog.Logger) functions.Function {
	handle := func(ctx context.Context, _ functions.Request) (functions.Response, error) {
		report := Report{Tasks: make([]TaskReport, len(tasks))}
		var running sync.WaitGroup
		for i, task := range tasks {
			running.Go(func() { report.Tasks[i] = run(ctx, task, log) })
		}
		running.Wait()

		for _, task := range report.Tasks {
			logTask(ctx, log, task)
		}
		report.OK = report.Err() == nil
		return functions.JSON(http.StatusOK, report)
	}
	return functions.Function{Name: "tick", Routes: []functions.Route{{
		Method: http.MethodPost, Path: Path, Handle: handle,
		Doc: functions.Doc{Summary: "Resume unfinished work, expire environments and fire schedules", Response: reflect.TypeFor[Report]()},
	}}}
}

func run(ctx context.Context, task Task, log *slog.Logger) (report TaskReport) {
	report = TaskReport{Name: task.Name, Actions: []state.Action{}}
	defer fault.Recover(func(p *fault.Panic) { // the gateway's recovery does not reach this goroutine
		p.Log(ctx, log, "chore panicked", "chore", task.Name)
		report.Error = "it panicked; the log has the stack"
	})
	actions, err := task.Run(ctx)
	report.Actions = append(report.Actions, actions...)
	if err != nil {
		report.Error = err.Error()
	}
	return report
}

func logTask(ctx context.Context, log *slog.Logger, task TaskReport) {
	level, failure := slog.LevelWarn, "tick failed"
	if errors.Is(ctx.Err(), context.Canceled) { // as at a shutdown, which is no reason for an alert
		level, failure = slog.LevelInfo, "tick interrupted"
	}

	if task.Error != "" {
		log.Log(ctx, level, failure, "chore", task.Name, "error", task.Error)
	}
	for _, action := range task.Actions {
		if action.Error != "" {
			log.Log(ctx, level, failure, "chore", task.Name, "subject", action.Subject, "action", action.Action, "error", action.Error)
		} else {
			log.InfoContext(ctx, "tick", "chore", task.Name, "subject", action.Subject, "action", action.Action)
		}
	}
}

// Err is nil if all went well. Otherwise it names the tasks that could not
// finish, as Unavailable, or else the actions that failed, as a Conflict.
func (r Report) Err() error {
	var unfinished, failed []error
	for _, task := range r.Tasks {
		if task.Error != "" {
			unfinished = append(unfinished, fmt.Errorf("%s: %s", task.Name, task.Error))
		}
		for _, action := range task.Actions {
			if action.Error != "" {
				failed = append(failed, fmt.Errorf("%s: %s: %s", task.Name, action.Subject, action.Error))
			}
		}
	}
	return cmp.Or(fault.Unavailable.Wrap(errors.Join(unfinished...)), fault.Conflict.Wrap(errors.Join(failed...)))
}
