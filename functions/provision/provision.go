// Package provision is the function that makes and updates environments. Start at New; the work is in internal/preview.
//
// It is not part of the Go API that Postern promises to keep.
package provision

import (
	"context"
	"net/http"
	"reflect"
	"slices"

	"postern.dev/postern/functions"
	"postern.dev/postern/functions/status"
	"postern.dev/postern/internal/identity/caller"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/source"
)

// The function's routes.
const (
	Path       = status.ListPath
	ResumePath = status.Path + "/resume"
	ExtendPath = status.Path + "/extend"
)

// maxBody has room for the most files that a set may have, as JSON or as base64.
const maxBody = source.MaxBytes * 3 / 2

// An Extension asks for more time.
type Extension struct {
	TTL string `json:"ttl,omitempty" doc:"How long it lives from now, such as 36h; unless set, its blueprint's ttl"`
}

// New makes the function.
func New(environments *preview.Manager) functions.Function {
	provision := func(ctx context.Context, call functions.Request) (functions.Response, error) {
		request, err := functions.Decode[preview.Request](call)
		if err != nil {
			return functions.Response{}, err
		}
		return status.Progress(environments.Provision(ctx, request))
	}
	resume := func(ctx context.Context, call functions.Request) (functions.Response, error) {
		return status.Progress(environments.Resume(ctx, call.Params["id"]))
	}
	extend := func(ctx context.Context, call functions.Request) (functions.Response, error) {
		extension, err := functions.Decode[Extension](call)
		if err != nil && len(call.Body) > 0 {
			return functions.Response{}, err
		}
		ttl, err := preview.ParseTTL(extension.TTL)
		if err != nil {
			return functions.Response{}, err
		}
		return functions.Answer(environments.Extend(ctx, call.Params["id"], ttl))
	}

	request, answer := reflect.TypeFor[preview.Request](), reflect.TypeFor[preview.Environment]()
	progress := []int{http.StatusOK, http.StatusAccepted}
	return functions.Function{Name: "provision", Routes: slices.Concat([]functions.Route{{
		Method: http.MethodPost, Path: Path, Role: caller.Developer, Handle: provision, MaxBody: maxBody,
		Doc: functions.Doc{Summary: "Make an environment, or push to it", Request: request, Response: answer, Statuses: progress},
	}, {
		Method: http.MethodPost, Path: ResumePath, Role: caller.Developer, Handle: resume,
		Doc: functions.Doc{Summary: "Go on with an environment's unfinished work, and report", Response: answer, Statuses: progress},
	}, {
		Method: http.MethodPost, Path: ExtendPath, Role: caller.Developer, Handle: extend,
		Doc: functions.Doc{Summary: "Put off an environment's expiry", Request: reflect.TypeFor[Extension](), Response: answer},
	}}, sleepRoutes(environments), commandRoutes(environments))}
}
