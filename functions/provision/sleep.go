package provision

import (
	"context"
	"net/http"
	"reflect"

	"postern.dev/postern/functions"
	"postern.dev/postern/functions/status"
	"postern.dev/postern/functions/wake"
	"postern.dev/postern/internal/identity/caller"
	"postern.dev/postern/internal/preview"
)

// The routes that put an environment to sleep and wake it.
const (
	SleepPath = status.Path + "/sleep"
	WakePath  = status.Path + "/wake"
)

func sleepRoutes(environments *preview.Manager) []functions.Route {
	sleep := func(ctx context.Context, call functions.Request) (functions.Response, error) {
		return functions.Answer(environments.Sleep(ctx, call.Params["id"]))
	}
	wakeUp := func(ctx context.Context, call functions.Request) (functions.Response, error) {
		return status.Progress(environments.Wake(ctx, call.Params["id"]))
	}

	answer := reflect.TypeFor[preview.Environment]()
	return append([]functions.Route{{
		Method: http.MethodPost, Path: SleepPath, Role: caller.Developer, Handle: sleep,
		Doc: functions.Doc{Summary: "Stop an environment's workloads, and keep its data", Response: answer},
	}, {
		Method: http.MethodPost, Path: WakePath, Role: caller.Developer, Handle: wakeUp,
		Doc: functions.Doc{
			Summary: "Wake an environment, or put off its sleep", Response: answer, Statuses: []int{http.StatusOK, http.StatusAccepted},
		},
	}}, wake.Routes(environments)...)
}
