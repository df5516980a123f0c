package wake

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"net/http"
	"sync"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/preview"
)

// stateHeader is how the page's script tells this page from the application.
const stateHeader = "Postern-Wake"

// The page is one response, since at an environment's own URL every path leads to it.
var (
	//go:embed page.html
	markup string
	//go:embed page.js
	script string
	//go:embed page.css
	style string

	pageTemplate = sync.OnceValue(func() *template.Template {
		return template.Must(template.New("page").Funcs(template.FuncMap{
			"script": func() template.JS { return template.JS(script) },
			"style":  func() template.CSS { return template.CSS(style) },
		}).Parse(markup))
	})

	contentSecurityPolicy = "default-src 'none'; connect-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'; " +
		"script-src " + hashSource(script) + "; style-src " + hashSource(style)
)

func hashSource(text string) string {
	digest := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(digest[:]) + "'"
}

type state string

const (
	sleeping state = "sleeping"
	waking   state = "waking"
	awake    state = "awake"
	failed   state = "failed"
	unknown  state = "unknown"
)

type page struct {
	State  state
	ByLink bool
	// cause is for the log. The visitor is told to wait, since the next try may work.
	cause error
}

func pageOf(woken preview.Environment, err error) page {
	switch kind := fault.KindOf(err); {
	case kind == fault.NotFound, kind == fault.Invalid:
		return page{State: unknown}
	case err == nil && woken.Status == preview.Failed:
		return page{State: failed}
	}
	return page{State: waking, cause: err}
}

func (p page) render(status int) functions.Response {
	var body bytes.Buffer
	_ = pageTemplate().Execute(&body, p) // its data is a few constants, and a buffer takes every write
	header := http.Header{
		"Content-Type":            {"text/html; charset=utf-8"},
		"Content-Security-Policy": {contentSecurityPolicy},
		"Cache-Control":           {"no-store"},
		"Referrer-Policy":         {"no-referrer"}, // the link's key is not for the application
		"X-Robots-Tag":            {"noindex"},
		stateHeader:               {string(p.State)},
	}
	if status == http.StatusServiceUnavailable {
		header.Set("Retry-After", "5")
	}
	return functions.Response{Status: status, Header: header, Body: body.Bytes()}
}
