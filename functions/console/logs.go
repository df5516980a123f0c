package console

import (
	"context"
	"net/http"
	"slices"

	"postern.dev/postern/functions"
	"postern.dev/postern/functions/status"
	"postern.dev/postern/internal/kube/logs"
	"postern.dev/postern/internal/preview"
)

type logsPage struct {
	ID    string
	Query logs.Query
	Logs  logs.Logs
	// Problem is why there are no logs. The history outlasts them, so it is shown all the same.
	Problem string
	History []preview.HistoryEntry
}

func (c *console) showLogs(ctx context.Context, r *pageRequest) (functions.Response, error) {
	environments, err := c.options.Environments(ctx)
	if err != nil {
		return functions.Response{}, err
	}
	query, err := status.ParseLogQuery(r.call.Query)
	if err != nil {
		return functions.Response{}, err
	}
	history, err := environments.History(ctx, r.call.Params["id"])
	if err != nil {
		return functions.Response{}, err
	}

	page := logsPage{ID: history.ID, Query: query, History: history.Entries}
	slices.Reverse(page.History)
	if page.Logs, err = environments.Logs(ctx, history.ID, query); err != nil {
		page.Problem = err.Error()
	}
	return c.render(r, http.StatusOK, "logs", "Logs of "+history.ID, page)
}
