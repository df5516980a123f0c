// Package runs is the function that sends jobs to one pod for each run. Start at New; the work is in internal/runner.
//
// It is not part of the Go API that Postern promises to keep.
package runs

import (
	"context"
	"net/http"
	"reflect"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/runner"
)

// The function's routes.
const (
	RunPath  = "/v1/runs/{run}"
	JobsPath = RunPath + "/jobs"
	JobPath  = JobsPath + "/{job}"
)

// MaxJob is the largest body of a job, in bytes.
const MaxJob = 1 << 20

// Released is the answer to a release.
type Released struct {
	Run     string `json:"run"`
	Existed bool   `json:"existed" doc:"Whether the run still had a pod"`
}

// New makes the function.
func New(pool runner.Pool) functions.Function {
	h := handlers{pool}
	return functions.Function{Name: "runs", Routes: []functions.Route{{
		Method: http.MethodPost, Path: JobsPath, Handle: h.submit, MaxBody: MaxJob,
		Doc: functions.Doc{
			Summary: "Send a job to the run's pod; 202 means that the pod is starting, and the call is to be repeated",
			Request: reflect.TypeFor[runner.Submission](), Response: reflect.TypeFor[runner.Job](),
			Statuses: []int{http.StatusOK, http.StatusAccepted},
		},
	}, {
		Method: http.MethodGet, Path: JobPath, Handle: h.job,
		Doc: functions.Doc{Summary: "Ask the run's pod about a job", Response: reflect.TypeFor[runner.Job]()},
	}, {
		Method: http.MethodDelete, Path: RunPath, Handle: h.release,
		Doc: functions.Doc{Summary: "Release the run's pod", Response: reflect.TypeFor[Released]()},
	}}}
}

type handlers struct{ pool runner.Pool }

// submit answers 200 for any success of the runner's, so that 202 has one meaning.
func (h handlers) submit(ctx context.Context, request functions.Request) (functions.Response, error) {
	answer, delivered, err := h.pool.Submit(ctx, request.Params["run"], request.Body)
	if err != nil || delivered {
		return functions.Response{Body: answer}, err
	}
	return functions.Response{Status: http.StatusAccepted, Header: http.Header{"Retry-After": {"1"}}, Body: answer}, nil
}

func (h handlers) job(ctx context.Context, request functions.Request) (functions.Response, error) {
	answer, err := h.pool.Job(ctx, request.Params["run"], request.Params["job"])
	return functions.Response{Body: answer}, err
}

func (h handlers) release(ctx context.Context, request functions.Request) (functions.Response, error) {
	existed, err := h.pool.Release(ctx, request.Params["run"])
	return functions.Answer(Released{Run: request.Params["run"], Existed: existed}, err)
}
