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
	"reflect"
	"time"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/identity"
	"postern.dev/postern/internal/identity/caller"
	"postern.dev/postern/internal/identity/credential"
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
	// Authority offers single sign-on, and is nil when there are no issuers. URL is where people open the console, if that is known.
	Authority *identity.Authority
	URL       string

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
	page := func(method, path string, role caller.Role, summary string, handle pageHandler) functions.Route {
		guarded := route(method, path, summary, c.signedIn(role, handle))
		guarded.Role = role
		return guarded
	}
	callback := route(http.MethodGet, callbackPath, "Where an issuer sends the browser back to", c.finishSignIn)
	callback.Audited = true

	const one = "/console/environments/{id}"
	return functions.Function{Name: "console", Routes: []functions.Route{
		page(http.MethodGet, "/", caller.Viewer, "The console's list of environments", c.listEnvironments),
		page(http.MethodGet, one, caller.Viewer, "One environment and its objects", c.showEnvironment),
		page(http.MethodGet, one+"/logs", caller.Viewer, "One environment's logs and history", c.showLogs),
		page(http.MethodPost, one+"/extend", caller.Developer, "Extend an environment's life", c.extend),
		page(http.MethodPost, one+"/sleep", caller.Developer, "Put an environment to sleep", c.sleep),
		page(http.MethodPost, one+"/wake", caller.Developer, "Wake an environment", c.wake),
		page(http.MethodPost, one+"/teardown", caller.Developer, "Tear an environment down", c.tearDown),
		page(http.MethodGet, "/console/policies", caller.Admin, "The loaded policies and their revision", c.listPolicies),
		page(http.MethodGet, "/console/decisions", caller.Admin, "This process's recent decisions", c.listDecisions),
		page(http.MethodGet, "/console/check", caller.Admin, "The box that judges pasted YAML", c.showCheck),
		page(http.MethodPost, "/console/check", caller.Admin, "Judge pasted YAML", c.check),
		page(http.MethodGet, "/console/login", caller.Viewer, "Give postern login a code", c.offerLogin),
		page(http.MethodPost, "/console/sign-out", caller.Viewer, "Drop the cookie", c.signOut),

		route(http.MethodPost, "/console/sign-in", "Trade the API token for a cookie", c.signIn),
		route(http.MethodGet, "/console/sign-in/{issuer}", "Send the browser to an issuer", c.beginSignIn),
		callback,
		route(http.MethodGet, "/console/assets/{name}", "The console's style sheet, script and icon", serveAsset),
		{
			Method: http.MethodPost, Path: LoginPath, Auth: functions.Open, Handle: c.redeemLogin,
			Doc: functions.Doc{
				Summary: "Trade postern login's code for a token",
				Request: reflect.TypeFor[credential.Redemption](), Response: reflect.TypeFor[credential.Issued](),
			},
		},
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
