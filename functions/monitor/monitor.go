// Package monitor is the function that lets a client follow a gateway's decisions, and have one explained. Start at [New].
// The console reads them through [Local], or from other processes through [Replicas].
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

// Path is the route that a client follows.
const Path = "/v1/decisions"

const keptPath = Path + "/kept"

// maxWait is short, because a gateway that shuts down waits for its calls.
const maxWait = 2 * time.Second

// New makes the function. Its first route is a long poll, which passes any proxy that a plain call does.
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
	local := Local{Evaluator: evaluator}
	return functions.Function{Name: "monitor", Routes: []functions.Route{{
		Method: http.MethodGet, Path: Path, Handle: handle,
		Doc: functions.Doc{
			Summary:  "This replica's recent admission decisions, with Secret data masked",
			Query:    map[string]string{"after": "The next of an earlier answer: wait briefly for decisions made since"},
			Response: reflect.TypeFor[admission.Page](),
		},
	}, {
		Method: http.MethodGet, Path: keptPath, Handle: local.serveKept,
		Doc: functions.Doc{Summary: "This replica's latest decisions of each verdict, newest first", Response: reflect.TypeFor[Kept]()},
	}, {
		Method: http.MethodGet, Path: keptPath + "/{decision}", Handle: local.serveExplained,
		Doc: functions.Doc{Summary: "One of them, by the id in the console's link, with its explanation", Response: reflect.TypeFor[Explained]()},
	}}}
}

func (l Local) serveKept(ctx context.Context, _ functions.Request) (functions.Response, error) {
	kept, err := l.Kept(ctx)
	if err != nil {
		return functions.Response{}, err
	}
	return functions.JSON(http.StatusOK, kept)
}

func (l Local) serveExplained(ctx context.Context, request functions.Request) (functions.Response, error) {
	explained, err := l.Explain(ctx, request.Params["decision"])
	if err != nil {
		return functions.Response{}, err
	}
	return functions.JSON(http.StatusOK, explained)
}
