package console

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"postern.dev/postern/functions"
	"postern.dev/postern/functions/status"
	"postern.dev/postern/internal/identity/caller"
	"postern.dev/postern/internal/kube/logs"
	"postern.dev/postern/internal/preview"
)

// An environmentPage is what all pages about one environment share.
type environmentPage struct {
	preview.Environment
	MayProvision, MayTearDown bool
	// Done is the action that has just led here.
	Done preview.Action
}

type logsPage struct {
	environmentPage
	Query logs.Query
	Logs  logs.Logs
	// Problem is why there are no logs. The history outlasts them, so it is shown all the same.
	Problem string
	History []preview.HistoryEntry
}

// HostURL gives a host the scheme of the environment's URL. It is "" for a wildcard, which leads nowhere.
func (p environmentPage) HostURL(host string) string {
	if strings.Contains(host, "*") {
		return ""
	}
	address := url.URL{Scheme: "https", Host: host}
	if p.URL != nil && strings.HasPrefix(*p.URL, "http://") {
		address.Scheme = "http"
	}
	return address.String()
}

// openEnvironment reads the environment that the path names.
func (c *console) openEnvironment(ctx context.Context, r *pageRequest) (Environments, environmentPage, error) {
	environments, err := c.options.Environments(ctx)
	if err != nil {
		return nil, environmentPage{}, err
	}
	found, err := environments.Status(ctx, r.call.Params["id"])
	if err != nil {
		return nil, environmentPage{}, err
	}

	live := found.Status != preview.Deleting && found.Status != preview.TornDown
	mayChange := live && r.caller.May(caller.Developer, found.Repo)
	page := environmentPage{
		Environment: found, MayProvision: mayChange && c.options.MayProvision, MayTearDown: mayChange && c.options.MayTearDown,
	}
	if live {
		page.Done = preview.Action(r.call.Query.Get("done"))
	}
	return environments, page, nil
}

func (c *console) showEnvironment(ctx context.Context, r *pageRequest) (functions.Response, error) {
	_, page, err := c.openEnvironment(ctx, r)
	if err != nil {
		return functions.Response{}, err
	}
	page.Objects = slices.Concat(page.Shared, page.Objects)
	slices.SortStableFunc(page.Objects, func(a, b preview.Object) int {
		return slices.Index(statusOrder, a.Status) - slices.Index(statusOrder, b.Status)
	})
	return c.render(r, http.StatusOK, "environment", page.ID, page)
}

func (c *console) showLogs(ctx context.Context, r *pageRequest) (functions.Response, error) {
	environments, environment, err := c.openEnvironment(ctx, r)
	if err != nil {
		return functions.Response{}, err
	}
	history, err := environments.History(ctx, environment.ID)
	if err != nil {
		return functions.Response{}, err
	}

	page := logsPage{environmentPage: environment, History: history.Entries}
	slices.Reverse(page.History)
	if page.Query, err = status.ParseLogQuery(r.call.Query); err == nil {
		page.Logs, err = environments.Logs(ctx, page.ID, page.Query)
	}
	if err != nil {
		page.Problem = err.Error()
	}
	return c.render(r, http.StatusOK, "logs", "Logs of "+page.ID, page)
}
