package status

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"reflect"
	"strconv"
	"time"

	"golang.org/x/sync/semaphore"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/identity/caller"
	"postern.dev/postern/internal/kube/logs"
	"postern.dev/postern/internal/preview"
)

// The routes that say what has happened in an environment.
const (
	LogsPath    = Path + "/logs"
	HistoryPath = Path + "/history"
)

const (
	// longestHold is short enough not to hold up a shutdown.
	longestHold  = 10 * time.Second
	holdInterval = time.Second
	// maxHeld leaves most of the gateway's slots to other calls. Further followers poll.
	maxHeld = 8
)

// A logReader answers for logs, and holds a follower's call until there is something new.
type logReader struct {
	environments *preview.Manager
	// held has no room on Lambda, where waiting is paid for.
	held *semaphore.Weighted
}

func logRoutes(environments *preview.Manager, mayHold bool) []functions.Route {
	reader := logReader{environments: environments, held: semaphore.NewWeighted(0)}
	if mayHold {
		reader.held = semaphore.NewWeighted(maxHeld)
	}
	history := func(ctx context.Context, call functions.Request) (functions.Response, error) {
		return functions.Answer(environments.History(ctx, call.Params["id"]))
	}

	return []functions.Route{{
		Method: http.MethodGet, Path: LogsPath, Role: caller.Viewer, Handle: reader.handle,
		Doc: functions.Doc{Summary: "Read an environment's logs and Events", Response: reflect.TypeFor[logs.Logs](), Query: map[string]string{
			"object":    "KIND/NAME or NAME; unless set, what is failing, from the run that crashed",
			"container": "Only the containers of this name",
			"previous":  "If true, the run before the present one",
			"tail":      "How many of each container's last lines: 100 unless set, and 2000 at most",
			"cursor":    "An earlier answer's, for what has come since. A server waits up to ten seconds for it; Lambda answers at once",
		}},
	}, {
		Method: http.MethodGet, Path: HistoryPath, Role: caller.Viewer, Handle: history,
		Doc: functions.Doc{Summary: "List who did what to an environment", Response: reflect.TypeFor[preview.History]()},
	}}
}

func (r logReader) handle(ctx context.Context, call functions.Request) (functions.Response, error) {
	query, err := ParseLogQuery(call.Query)
	if err != nil {
		return functions.Response{}, err
	}
	id := call.Params["id"]
	found, err := r.environments.Logs(ctx, id, query)
	if query.Cursor == "" || !r.held.TryAcquire(1) {
		return functions.Answer(found, err)
	}
	defer r.held.Release(1)

	patience := longestHold
	if deadline, bounded := ctx.Deadline(); bounded {
		patience = min(patience, time.Until(deadline)/2)
	}
	holding, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for err == nil && found.IsEmpty() && holding.Err() == nil {
		r.environments.AwaitLogs(holding, id, query, holdInterval)
		if ctx.Err() != nil { // the follower has left, as each does in the end, which is no failure
			break
		}
		found, err = r.environments.Logs(ctx, id, query)
	}
	return functions.Answer(found, err)
}

// ParseLogQuery reads the query of [LogsPath].
func ParseLogQuery(values url.Values) (query logs.Query, err error) {
	query = logs.Query{Object: values.Get("object"), Container: values.Get("container"), Cursor: values.Get("cursor")}
	if query.Tail, err = strconv.Atoi(cmp.Or(values.Get("tail"), "0")); err != nil {
		return query, fault.Invalid.Errorf("tail: %.40q is not a number", values.Get("tail"))
	}
	if query.Previous, err = strconv.ParseBool(cmp.Or(values.Get("previous"), "false")); err != nil {
		return query, fault.Invalid.Errorf("previous: %.40q is neither true nor false", values.Get("previous"))
	}
	return query, nil
}
