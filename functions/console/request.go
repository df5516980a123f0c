package console

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/identity"
	"postern.dev/postern/internal/identity/caller"
)

// The policy allows nothing inline and nothing from other origins, so text from a pull request could not run even if it became markup.
const contentSecurityPolicy = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; " +
	"connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// A pageRequest is one request from a browser.
type pageRequest struct {
	call   functions.Request
	posted bool
	form   url.Values
	// root is the relative URL of the console's first page. Links are relative, so that they hold under an API Gateway stage.
	root string
	// path is this page's, from root.
	path string
	// csrf is empty until the user is known to be signed in.
	csrf string
	// caller is who has signed in, and session is nil unless that was through an issuer.
	caller  caller.Caller
	session *identity.Session
	// cookie is the one that holds the session.
	cookie cookie
}

type pageHandler = func(context.Context, *pageRequest) (functions.Response, error)

// handler adapts a page to a route: it reads the form, refuses other sites' posts, and shows errors as pages.
func (c *console) handler(method, path string, handle pageHandler) functions.Handler {
	return func(ctx context.Context, request functions.Request) (functions.Response, error) {
		r := &pageRequest{call: request, posted: method == http.MethodPost, root: rootOf(path), path: path[1:]}
		for name, value := range request.Params {
			r.path = strings.ReplaceAll(r.path, "{"+name+"}", url.PathEscape(value))
		}

		var response functions.Response
		err := r.readForm()
		if err == nil {
			response, err = handle(ctx, r)
		}
		if err != nil {
			caller.Because(ctx, err)
			if response, err = c.showError(r, err); err != nil {
				return response, err
			}
		}
		return protected(response), nil
	}
}

func rootOf(path string) string { return "./" + strings.Repeat("../", strings.Count(path, "/")-1) }

func protected(response functions.Response) functions.Response {
	response.Header.Set("Content-Security-Policy", contentSecurityPolicy)
	response.Header.Set("Referrer-Policy", "same-origin")
	response.Header.Set("Cross-Origin-Opener-Policy", "same-origin")
	return response
}

type errorPage struct {
	Cause string
	// Environment is the path of the page to go back to, if that is not the first.
	Environment string
}

func (c *console) showError(r *pageRequest, err error) (functions.Response, error) {
	status, page := functions.StatusOf(fault.KindOf(err)), errorPage{Cause: err.Error()}
	if r.call.Params["id"] != "" && r.path != r.environmentPath() {
		page.Environment = r.environmentPath()
	}
	return c.render(r, status, "error", http.StatusText(status), page)
}

// errorPage is for what the gateway refuses before a page's handler sees it, such as a form that is too large.
func (c *console) errorPage(path string) func(error) functions.Response {
	return func(cause error) functions.Response {
		response, err := c.showError(&pageRequest{root: rootOf(path)}, cause)
		if err != nil {
			return functions.ProblemResponse(cause)
		}
		return protected(response)
	}
}

// environmentPath is that of the page of the environment that this request is about.
func (r *pageRequest) environmentPath() string {
	return "console/environments/" + url.PathEscape(r.call.Params["id"])
}

func (r *pageRequest) readForm() (err error) {
	if !r.posted {
		return nil
	}
	// A preview may well live on a sibling domain, which SameSite alone would trust.
	if site := r.call.Header.Get("Sec-Fetch-Site"); site != "" && site != "same-origin" {
		return fault.Denied.Errorf("The form came from another site.")
	}
	if r.form, err = url.ParseQuery(string(r.call.Body)); err != nil {
		return fault.Invalid.Errorf("The form cannot be read: %w.", err)
	}
	return nil
}

// redirect sends the browser to a path from the console's root.
func (r *pageRequest) redirect(path string) functions.Response {
	return functions.Response{Status: http.StatusSeeOther, Header: http.Header{"Location": {r.root + path}}}
}
