// Package console is the function that shows environments, policies and
// decisions in a browser. It is rendered here, with no build step and no
// outside assets, and all but its live updates works without JavaScript.
// Start at [New], which lists the pages. request.go and session.go guard each of them.
//
// It is not part of the Go API that Postern promises to keep.
package console

import (
	"context"
	"log/slog"
	"net/http"
	"net/url"
	"time"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/kube/logs"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/policies/load"
)

// Environments is the part of package preview that the console uses.
type Environments interface {
	List(context.Context, preview.Query) (preview.Page, error)
	Status(ctx context.Context, id string) (preview.Environment, error)
	Logs(ctx context.Context, id string, query logs.Query) (logs.Logs, error)
	History(ctx context.Context, id string) (preview.History, error)
	Extend(ctx context.Context, id string, ttl time.Duration) (preview.Environment, error)
	Sleep(ctx context.Context, id string) (preview.Environment, error)
	Wake(ctx context.Context, id string) (preview.Environment, error)
	Teardown(ctx context.Context, id string) (preview.Environment, error)
}

// Options are what the console shows. Each part is asked for when a page needs it.
type Options struct {
	Module  naming.Module
	Version string
	// Tokens gives the API tokens that sign in. It is nil when none is configured.
	Tokens func(context.Context) ([]string, error)

	Environments func(context.Context) (Environments, error)
	// MayExtend and MayTearDown are false where provision or teardown is turned off.
	MayExtend, MayTearDown bool
	Evaluator              func(context.Context) (*admission.Evaluator, error)
	Sources                func(context.Context) ([]load.SourceStatus, error)

	Log *slog.Logger
	Now func() time.Time
}

type console struct{ options Options }

// New makes the function. The gateway asks for no token on its routes, because the console checks its own cookie.
func New(options Options) functions.Function {
	c := &console{options}
	route := func(method, path, summary string, handle pageHandler) functions.Route {
		doc := functions.Doc{Summary: summary}
		if method == http.MethodPost {
			doc.Statuses = []int{http.StatusOK, http.StatusSeeOther}
		}
		return functions.Route{
			Method: method, Path: path, Auth: functions.Open, Handle: c.handler(method, path, handle), Memory: memoryForForm, Doc: doc,
		}
	}
	return functions.Function{Name: "console", Routes: []functions.Route{
		route(http.MethodGet, "/", "The console's list of environments", c.signedIn(c.listEnvironments)),
		route(http.MethodGet, "/console/environments/{id}", "One environment and its objects", c.signedIn(c.showEnvironment)),
		route(http.MethodGet, "/console/environments/{id}/logs", "One environment's logs and history", c.signedIn(c.showLogs)),
		route(http.MethodPost, "/console/environments/{id}/extend", "Extend an environment's life", c.signedIn(c.extend)),
		route(http.MethodPost, "/console/environments/{id}/sleep", "Put an environment to sleep", c.signedIn(c.sleep)),
		route(http.MethodPost, "/console/environments/{id}/wake", "Wake an environment", c.signedIn(c.wake)),
		route(http.MethodPost, "/console/environments/{id}/teardown", "Tear an environment down", c.signedIn(c.tearDown)),
		route(http.MethodGet, "/console/policies", "The loaded policies and their revision", c.signedIn(c.listPolicies)),
		route(http.MethodGet, "/console/decisions", "This process's recent decisions", c.signedIn(c.listDecisions)),
		route(http.MethodGet, "/console/check", "The box that judges pasted YAML", c.signedIn(c.showCheck)),
		route(http.MethodPost, "/console/check", "Judge pasted YAML", c.signedIn(c.check)),
		route(http.MethodPost, "/console/sign-in", "Trade the API token for a cookie", c.signIn),
		route(http.MethodPost, "/console/sign-out", "Drop the cookie", c.signedIn(c.signOut)),
		route(http.MethodGet, "/console/assets/{name}", "The console's style sheet, script and icon", serveAsset),
	}}
}

// memoryForForm allows for a form that holds YAML to judge.
func memoryForForm(body []byte) int64 {
	text, err := url.QueryUnescape(string(body))
	if err != nil {
		return document.MemoryFor(body)
	}
	return document.MemoryFor([]byte(text))
}
