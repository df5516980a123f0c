package console

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/fault"
)

// Nothing inline and nothing from elsewhere, so text from a pull request could not run even if it became markup.
const contentSecurityPolicy = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; " +
	"connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// A visit is one request of a browser.
type visit struct {
	functions.Request
	posted bool
	form   url.Values
	// root leads from this page to the console's top. Links are relative, so that they hold under an API Gateway stage.
	root string
	// here leads from the top to this page.
	here string
	// csrf is empty until the visitor is known to be signed in.
	csrf string
}

type pageHandler = func(context.Context, *visit) (functions.Response, error)

// visited adapts a page to a route: it reads the form, refuses other sites' posts, and shows errors as pages.
func (c *console) visited(method, path string, handle pageHandler) functions.Handler {
	root := "./" + strings.Repeat("../", strings.Count(path, "/")-1)
	return func(ctx context.Context, request functions.Request) (functions.Response, error) {
		v := &visit{Request: request, posted: method == http.MethodPost, root: root}
		v.here = strings.ReplaceAll(path[1:], "{id}", url.PathEscape(request.Params["id"]))
		var response functions.Response
		err := v.readForm()
		if err == nil {
			response, err = handle(ctx, v)
		}
		if err != nil {
			status := functions.StatusOf(fault.KindOf(err))
			if response, err = render(c, v, status, "error", http.StatusText(status), err.Error()); err != nil {
				return response, err
			}
		}
		response.Header.Set("Content-Security-Policy", contentSecurityPolicy)
		response.Header.Set("Referrer-Policy", "same-origin")
		response.Header.Set("Cross-Origin-Opener-Policy", "same-origin")
		return response, nil
	}
}

func (v *visit) readForm() (err error) {
	if !v.posted {
		return nil
	}
	// A preview may well live on a sibling domain, which SameSite alone would trust.
	if site := v.Header.Get("Sec-Fetch-Site"); site != "" && site != "same-origin" {
		return fault.Denied.Errorf("The form came from another site.")
	}
	if v.form, err = url.ParseQuery(string(v.Body)); err != nil {
		return fault.Invalid.Errorf("The form cannot be read: %w.", err)
	}
	return nil
}

// redirect sends the browser to a path below the console's top.
func (v *visit) redirect(path string) functions.Response {
	return functions.Response{Status: http.StatusSeeOther, Header: http.Header{"Location": {v.root + path}}}
}
