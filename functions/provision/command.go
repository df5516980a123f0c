package provision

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

// maxKeyBytes is small because the key is kept in the environment's history.
const maxKeyBytes = 64

// CommandPath is the route of a command that deploys an environment again.
func CommandPath(action preview.Action) string { return status.Path + "/" + string(action) }

func commandRoutes(environments *preview.Manager) []functions.Route {
	route := func(action preview.Action, summary string) functions.Route {
		return functions.Route{
			Method: http.MethodPost, Path: CommandPath(action), Role: caller.Developer, Handle: commandHandler(environments, action),
			Doc: functions.Doc{
				Summary: summary, Request: reflect.TypeFor[preview.Command](), Response: reflect.TypeFor[preview.Environment](),
				Statuses: []int{http.StatusOK, http.StatusAccepted},
			},
		}
	}
	return []functions.Route{
		route(preview.ActionRedeploy, "Deploy an environment's commit again, and restart its pods"),
		route(preview.ActionReset, "Delete an environment's namespace, with its data, and deploy it afresh"),
		route(preview.ActionPin, "Keep an environment at one of its pull request's commits"),
		route(preview.ActionUnpin, "Let an environment follow its pull request again"),
		route(preview.ActionSet, "Set variables that the blueprint offers, across pushes"),
		route(preview.ActionUnset, "Give variables the blueprint's values again"),
	}
}

func commandHandler(environments *preview.Manager, action preview.Action) functions.Handler {
	return func(ctx context.Context, call functions.Request) (functions.Response, error) {
		command, err := functions.Decode[preview.Command](call)
		if err != nil && len(call.Body) > 0 {
			return functions.Response{}, err
		}
		command.Action = action

		key := call.Header.Get("Idempotency-Key")
		if len(key) > maxKeyBytes {
			return functions.Response{}, fault.Invalid.Errorf("the Idempotency-Key is longer than %d bytes", maxKeyBytes)
		}
		if key != "" {
			command.Key = string(action) + ":" + key
		}
		return status.Progress(environments.Run(ctx, call.Params["id"], command))
	}
}
