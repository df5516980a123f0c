// Package doctor is the function that tries everything Postern depends on. Start at New.
//
// It is not part of the Go API that Postern promises to keep.
package doctor

import (
	"context"
	"log/slog"
	"net/http"
	"reflect"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/fault"
)

// Path is the function's route.
const Path = "/v1/doctor"

const (
	checkTimeout   = 10 * time.Second
	parallelChecks = 8
)

// A Check tries one thing and changes nothing.
type Check struct {
	Name string
	// Run says what it found, or why it failed.
	Run func(context.Context) (detail string, err error)
}

// A Report is the outcome of every check.
type Report struct {
	OK     bool     `json:"ok" doc:"False if any check failed"`
	Checks []Result `json:"checks"`
}

// A Result is the outcome of one check.
type Result struct {
	Name   string `json:"name"`
	OK     bool   `json:"ok"`
	Detail string `json:"detail" doc:"What was found, or why the check failed"`
}

// New makes the function.
func New(checks []Check, log *slog.Logger) functions.Function {
	handle := func(ctx context.Context, _ functions.Request) (functions.Response, error) {
		report := Report{Checks: make([]Result, len(checks))}
		var running errgroup.Group
		running.SetLimit(parallelChecks)
		for i, check := range checks {
			running.Go(func() error {
				report.Checks[i] = run(ctx, check, log)
				return nil
			})
		}
		_ = running.Wait() // failures are results
		report.OK = !slices.ContainsFunc(report.Checks, func(result Result) bool { return !result.OK })
		return functions.JSON(http.StatusOK, report)
	}
	return functions.Function{Name: "doctor", Routes: []functions.Route{{
		Method: http.MethodGet, Path: Path, Handle: handle,
		Doc: functions.Doc{Summary: "Test the apiserver, each permission needed, Redis and the policies", Response: reflect.TypeFor[Report]()},
	}}}
}

func run(ctx context.Context, check Check, log *slog.Logger) (result Result) {
	defer fault.Recover(func(p *fault.Panic) { // the gateway's recovery does not reach this goroutine
		p.Log(ctx, log, "check panicked", "check", check.Name)
		result = Result{Name: check.Name, Detail: "it panicked; the log has the stack"}
	})
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	detail, err := check.Run(ctx)
	if err != nil {
		detail = err.Error()
	}
	return Result{Name: check.Name, OK: err == nil, Detail: detail}
}
