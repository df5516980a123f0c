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
	"postern.dev/postern/internal/admission/audit"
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
	Survey(ctx context.Context, pick func(preview.Survey) (shown []string)) (preview.Survey, error)
	Status(ctx context.Context, id string) (preview.Environment, error)
	Logs(ctx context.Context, id string, query logs.Query) (logs.Logs, error)
	History(ctx context.Context, id string) (preview.History, error)
	MaxTTL(preview.Environment) (time.Duration, error)
	Run(ctx context.Context, id string, command preview.Command) (preview.Environment, error)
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
	// MayProvision and MayTearDown are false where those functions are turned off, and Admits where both webhooks are.
	MayProvision, MayTearDown, Admits bool

	Evaluator func(context.Context) (*admission.Evaluator, error)
	Sources   func(context.Context) ([]load.SourceStatus, error)
	// AsksReplicas is set if Decisions gives those of other processes.
	Decisions    func(context.Context) (Decisions, error)
	AsksReplicas bool
	// Audit gives the last whole audit, if there has been one. It is nil when the audit is off.
	Audit func(context.Context) (*audit.Summary, error)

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
			ErrorPage: c.errorPage(path),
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
		page(http.MethodGet, one+"/extend", caller.Developer, "Ask how long to extend an environment", c.ask(preview.ActionExtend)),
		page(http.MethodGet, one+"/redeploy", caller.Developer, "Ask before a redeploy", c.ask(preview.ActionRedeploy)),
		page(http.MethodGet, one+"/reset", caller.Developer, "Ask before a reset", c.ask(preview.ActionReset)),
		page(http.MethodGet, one+"/teardown", caller.Developer, "Ask before a teardown", c.ask(preview.ActionTeardown)),
		page(http.MethodPost, one+"/extend", caller.Developer, "Extend an environment's life", c.act(preview.ActionExtend)),
		page(http.MethodPost, one+"/sleep", caller.Developer, "Put an environment to sleep", c.act(preview.ActionSleep)),
		page(http.MethodPost, one+"/wake", caller.Developer, "Wake an environment", c.act(preview.ActionWake)),
		page(http.MethodPost, one+"/redeploy", caller.Developer, "Deploy an environment again", c.act(preview.ActionRedeploy)),
		page(http.MethodPost, one+"/reset", caller.Developer, "Deploy an environment afresh, without its data", c.act(preview.ActionReset)),
		page(http.MethodPost, one+"/teardown", caller.Developer, "Tear an environment down", c.act(preview.ActionTeardown)),
		page(http.MethodGet, "/console/policies", caller.Admin, "The loaded policies and their revision", c.listPolicies),
		page(http.MethodGet, "/console/audit", caller.Admin, "The last audit's findings by policy and namespace", c.showAudit),
		page(http.MethodGet, "/console/decisions", caller.Admin, "Recent decisions", c.listDecisions),
		page(http.MethodGet, "/console/decisions/{decision}", caller.Admin, "One decision and its explanation", c.showDecision),
		page(http.MethodGet, "/console/check", caller.Admin, "The box that judges pasted YAML", c.showCheck),
		page(http.MethodPost, "/console/check", caller.Admin, "Judge pasted YAML", c.check),
		page(http.MethodGet, "/console/login", caller.Viewer, "Give postern login a code", c.offerLogin),
		page(http.MethodPost, "/console/sign-out", caller.Viewer, "Drop the cookie", c.signOut),

		route(http.MethodGet, "/console", "Lead to the first page", leadToFirstPage),
		route(http.MethodGet, "/console/", "Lead to the first page", leadToFirstPage),
		route(http.MethodGet, "/console/sign-in", "Lead to the first page", leadToFirstPage),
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

// leadToFirstPage answers at the addresses that people guess, or are left at by a wrong token.
func leadToFirstPage(_ context.Context, r *pageRequest) (functions.Response, error) {
	return r.redirect(""), nil
}

// memoryForForm allows for a form that holds YAML to judge.
func memoryForForm(body []byte) int64 {
	text, err := url.QueryUnescape(string(body))
	if err != nil {
		return document.MemoryFor(body)
	}
	return document.MemoryFor([]byte(text))
}
