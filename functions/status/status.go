// Package status is the function that reports on environments and on what
// they share. It writes nothing to the cluster. Start at New.
//
// It is not part of the Go API that Postern promises to keep.
package status

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"reflect"
	"strconv"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/identity/caller"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/stack"
)

// The function's routes.
const (
	ListPath   = "/v1/environments"
	Path       = ListPath + "/{id}"
	StacksPath = "/v1/stacks"
)

// Stacks is every shared definition and singleton.
type Stacks struct {
	Items []stack.Summary `json:"items"`
}

// New makes the function. mayHold lets it keep a follower of logs waiting for the next line.
func New(environments *preview.Manager, mayHold bool) functions.Function {
	get := func(ctx context.Context, call functions.Request) (functions.Response, error) {
		return functions.Answer(environments.Status(ctx, call.Params["id"]))
	}
	list := func(ctx context.Context, call functions.Request) (functions.Response, error) {
		query, err := parseQuery(call.Query)
		if err != nil {
			return functions.Response{}, err
		}
		return functions.Answer(environments.List(ctx, query))
	}
	stacks := func(ctx context.Context, _ functions.Request) (functions.Response, error) {
		summaries, err := environments.Stacks(ctx)
		return functions.Answer(Stacks{Items: summaries}, err)
	}

	page := reflect.TypeFor[preview.Page]()
	return functions.Function{Name: "status", Routes: append([]functions.Route{{
		Method: http.MethodGet, Path: ListPath, Role: caller.Viewer, Handle: list,
		Doc: functions.Doc{Summary: "List environments, each with its status", Response: page, Query: map[string]string{
			"repo":      "Only this repository's, as OWNER/NAME",
			"blueprint": "Only this blueprint's",
			"status":    "Only those with this status. A page may then be short without being the last",
			"live":      "If true, leave out what is deleting or torn down",
			"limit":     "The size of a page: 50 unless set, and 500 at most",
			"continue":  "The previous page's token",
		}},
	}, {
		Method: http.MethodGet, Path: Path, Role: caller.Viewer, Handle: get,
		Doc: functions.Doc{Summary: "Report on an environment", Response: reflect.TypeFor[preview.Environment]()},
	}, {
		Method: http.MethodGet, Path: StacksPath, Handle: stacks,
		Doc: functions.Doc{Summary: "List shared definitions and singletons", Response: reflect.TypeFor[Stacks]()},
	}}, logRoutes(environments, mayHold)...)}
}

// Progress is [functions.Answer] for a call that writes: it says 202 while there is more to come.
func Progress(described preview.Environment, err error) (functions.Response, error) {
	response, err := functions.Answer(described, err)
	if err == nil && described.Status.Changing() && !described.DryRun {
		response.Status = http.StatusAccepted
	}
	return response, err
}

func parseQuery(values url.Values) (query preview.Query, err error) {
	query = preview.Query{Repo: values.Get("repo"), Blueprint: values.Get("blueprint"), Continue: values.Get("continue")}
	query.Status = preview.Status(values.Get("status"))
	if query.Limit, err = strconv.Atoi(cmp.Or(values.Get("limit"), "0")); err != nil {
		return query, fault.Invalid.Errorf("limit: %.40q is not a number", values.Get("limit"))
	}
	if query.Live, err = strconv.ParseBool(cmp.Or(values.Get("live"), "false")); err != nil {
		return query, fault.Invalid.Errorf("live: %.40q is neither true nor false", values.Get("live"))
	}
	return query, nil
}
