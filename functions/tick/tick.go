// Package tick is the function that does whatever no request is waiting for.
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
	"runtime/debug"
	"sync"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/fault"
)

// Path is the function's route.
const Path = "/v1/tick"

// A Report is what one tick did. One chore's failure does not stop another, so it is part of a 200.
type Report struct {
	OK     bool          `json:"ok" doc:"False if any chore or action failed"`
	Chores []ChoreReport `json:"chores"`
}

// A ChoreReport is one chore's share of a Report.
type ChoreReport struct {
	Name    string             `json:"name"`
	Actions []functions.Action `json:"actions"`
	Error   string             `json:"error,omitempty" doc:"Why the chore could not finish"`
}

// New makes the function. Its chores run side by side, so that a slow one cannot use up another's time.
func New(chores []functions.Chore, log *slog.Logger) functions.Function {
	handle := func(ctx context.Context, _ functions.Request) (functions.Response, error) {
		report := Report{Chores: make([]ChoreReport, len(chores))}
		var running sync.WaitGroup
		for i, chore := range chores {
			running.Go(func() { report.Chores[i] = run(ctx, chore, log) })
		}
		running.Wait()
		for _, chore := range report.Chores {
			logChore(ctx, log, chore)
		}
		report.OK = report.Err() == nil
		return functions.JSON(http.StatusOK, report)
	}
	return functions.Function{Name: "tick", Routes: []functions.Route{{
		Method: http.MethodPost, Path: Path, Handle: handle,
		Doc: functions.Doc{Summary: "Resume unfinished work, expire environments and fire schedules", Response: reflect.TypeFor[Report]()},
	}}}
}

func run(ctx context.Context, chore functions.Chore, log *slog.Logger) (report ChoreReport) {
	report = ChoreReport{Name: chore.Name, Actions: []functions.Action{}}
	defer func() { // the gateway's recovery does not reach this goroutine
		if cause := recover(); cause != nil {
			log.ErrorContext(ctx, "chore panicked", "chore", chore.Name, "panic", fmt.Sprint(cause), "stack", string(debug.Stack()))
			report.Error = "it panicked; the log has the stack"
		}
	}()
	actions, err := chore.Run(ctx)
	report.Actions = append(report.Actions, actions...)
	if err != nil {
		report.Error = err.Error()
	}
	return report
}

func logChore(ctx context.Context, log *slog.Logger, chore ChoreReport) {
	if chore.Error != "" {
		log.WarnContext(ctx, "tick failed", "chore", chore.Name, "error", chore.Error)
	}
	for _, action := range chore.Actions {
		if action.Error != "" {
			log.WarnContext(ctx, "tick failed", "chore", chore.Name, "subject", action.Subject, "action", action.Action, "error", action.Error)
		} else {
			log.InfoContext(ctx, "tick", "chore", chore.Name, "subject", action.Subject, "action", action.Action)
		}
	}
}

// Err is nil if all went well. Otherwise it names the chores that could not
// finish, as Unavailable, or else the actions that failed, as a Conflict.
func (r Report) Err() error {
	var unfinished, failed []error
	for _, chore := range r.Chores {
		if chore.Error != "" {
			unfinished = append(unfinished, fmt.Errorf("%s: %s", chore.Name, chore.Error))
		}
		for _, action := range chore.Actions {
			if action.Error != "" {
				failed = append(failed, fmt.Errorf("%s: %s: %s", chore.Name, action.Subject, action.Error))
			}
		}
	}
	return cmp.Or(fault.Unavailable.Wrap(errors.Join(unfinished...)), fault.Conflict.Wrap(errors.Join(failed...)))
}
