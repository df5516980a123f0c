// Package teardown is the function that removes environments and, on request, what they shared. Start at New.
//
// It is not part of the Go API that Postern promises to keep.
package teardown

import (
	"context"
	"net/http"
	"reflect"

	"postern.dev/postern/functions"
	"postern.dev/postern/functions/status"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/identity/caller"
	"postern.dev/postern/internal/preview"
)

// The function's routes. A stack's name goes in the query, since it has a slash.
const (
	Path       = status.Path
	StacksPath = status.StacksPath
)

// A Removal is how far the removal of a definition or a singleton has come.
type Removal struct {
	Name   string         `json:"name"`
	Status preview.Status `json:"status" doc:"torn_down, or deleting while its finalizers run; tick then finishes"`
}

// New makes the function.
func New(environments *preview.Manager) functions.Function {
	teardown := func(ctx context.Context, call functions.Request) (functions.Response, error) {
		return status.Progress(environments.Teardown(ctx, call.Params["id"]))
	}
	removeShared := func(ctx context.Context, call functions.Request) (functions.Response, error) {
		name := call.Query.Get("name")
		if name == "" {
			return functions.Response{}, fault.Invalid.Errorf("name: say which definition or singleton to remove")
		}
		gone, err := environments.RemoveShared(ctx, call.Query.Get("cluster"), name)
		if err != nil || gone {
			return functions.Answer(Removal{Name: name, Status: preview.TornDown}, err)
		}
		return functions.JSON(http.StatusAccepted, Removal{Name: name, Status: preview.Deleting})
	}
	progress := []int{http.StatusOK, http.StatusAccepted}
	return functions.Function{Name: "teardown", Routes: []functions.Route{{
		Method: http.MethodDelete, Path: Path, Role: caller.Developer, Handle: teardown,
		Doc: functions.Doc{Summary: "Tear an environment down", Response: reflect.TypeFor[preview.Environment](), Statuses: progress},
	}, {
		Method: http.MethodDelete, Path: StacksPath, Handle: removeShared,
		Doc: functions.Doc{
			Summary: "Remove a shared definition or singleton that nothing uses", Response: reflect.TypeFor[Removal](), Statuses: progress,
			Query: map[string]string{
				"name":    "A singleton's key, or a definition's Kind/name",
				"cluster": "The named cluster that it is in, if not the default one",
			},
		},
	}}}
}
