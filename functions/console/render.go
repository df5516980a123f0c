package console

import (
	"bytes"
	"context"
	"embed"
	"fmt"
	"html/template"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/identity/caller"
	"postern.dev/postern/internal/naming"
)

//go:embed pages assets
var files embed.FS

// The templates are parsed on the first request, to keep them out of a cold start.
var pages = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"spaced":  strings.NewReplacer("_", " ").Replace,
		"join":    strings.Join,
		"split":   strings.Split,
		"explain": explain,
		"odd":     func(i int) bool { return i%2 == 1 },
	}).ParseFS(files, "pages/*.html"))
})

// A view is what every template gets.
type view struct {
	Title, Name, Root, CSRF, Version string
	Module                           naming.Module
	Now                              time.Time
	Caller                           caller.Caller
	// Unsent is the text of a form that was not taken.
	Unsent string
	Page   any // whatever the named template reads
}

// A timestamp is a time in the forms that pages show. Exact is for programs, and Clock for people.
type timestamp struct{ Exact, Clock, Relative string }

// When formats a time for a template.
func (v view) When(t time.Time) timestamp {
	relative := duration.HumanDuration(v.Now.Sub(t)) + " ago"
	if t.After(v.Now) {
		relative = "in " + duration.HumanDuration(t.Sub(v.Now))
	}
	if years := t.Year() - v.Now.Year(); years > 100 { // a Duration ends at 292 years
		relative = fmt.Sprintf("in %dy", years)
	}
	return timestamp{Exact: t.UTC().Format(time.RFC3339), Clock: t.UTC().Format("Mon 2 Jan 2006, 15:04 MST"), Relative: relative}
}

func (c *console) render(r *pageRequest, status int, name, title string, page any) (functions.Response, error) {
	data := view{
		Title: title, Name: name, Page: page, Root: r.root, CSRF: r.csrf, Caller: r.caller, Unsent: r.form.Get("text"),
		Version: c.options.Version, Module: c.options.Module, Now: c.options.Now(),
	}
	var body bytes.Buffer
	if err := pages().ExecuteTemplate(&body, name+".html", data); err != nil {
		return functions.Response{}, fmt.Errorf("render %s: %w", name, err)
	}
	header := http.Header{"Content-Type": {"text/html; charset=utf-8"}, "Cache-Control": {"no-store"}}
	return functions.Response{Status: status, Header: header, Body: body.Bytes()}, nil
}

func serveAsset(_ context.Context, r *pageRequest) (functions.Response, error) {
	name := r.call.Params["name"]
	body, err := files.ReadFile("assets/" + name)
	if err != nil {
		return functions.Response{}, fault.NotFound.Errorf("There is no such asset.")
	}
	mediaType := map[string]string{".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}[path.Ext(name)]
	header := http.Header{"Content-Type": {mediaType + "; charset=utf-8"}, "Cache-Control": {"max-age=300"}}
	return functions.Response{Header: header, Body: body}, nil
}
