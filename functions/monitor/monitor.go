// Package monitor is the function that lets a client follow a gateway's decisions. Start at New.
//
// It is not part of the Go API that Postern promises to keep.
package monitor

import (
	"context"
	"net/http"
	"reflect"
	"strconv"
	"time"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/fault"
)

// Path is the function's route.
const Path = "/v1/decisions"

// maxWait is short, because a gateway that shuts down waits for its calls.
const maxWait = 2 * time.Second

// New makes the function. It is a long poll, which passes any proxy that a plain call does.
func New(evaluator *admission.Evaluator) functions.Function {
	handle := func(ctx context.Context, request functions.Request) (functions.Response, error) {
		if !request.Query.Has("after") {
			return functions.JSON(http.StatusOK, evaluator.Recent(0))
		}
		cursor, err := strconv.ParseUint(request.Query.Get("after"), 10, 64)
		if err != nil {
			return functions.Response{}, fault.Invalid.Errorf("after must be the next of an earlier answer")
		}
		ctx, cancel := context.WithTimeout(ctx, maxWait)
		defer cancel()
		return functions.JSON(http.StatusOK, evaluator.Follow(ctx, cursor))
	}
	return functions.Function{Name: "monitor", Routes: []functions.Route{{
		Method: http.MethodGet, Path: Path, Handle: handle,
		Doc: functions.Doc{
			Summary:  "This replica's recent admission decisions, with Secret data masked",
			Query:    map[string]string{"after": "The next of an earlier answer: wait briefly for decisions made since"},
			Response: reflect.TypeFor[admission.Page](),
		},
	}}}
}
