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
	"postern.dev/postern/internal/naming"
)

//go:embed pages assets
var files embed.FS

// The templates are parsed on the first visit, to keep them out of a cold start.
var pages = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"spaced": strings.NewReplacer("_", " ").Replace,
		"join":   strings.Join,
		"split":  strings.Split,
		"odd":    func(i int) bool { return i%2 == 1 },
	}).ParseFS(files, "pages/*.html"))
})

// A view is what every template gets.
type view[T any] struct {
	Title, Name, Root, CSRF, Version string
	Module                           naming.Module
	Now                              time.Time
	Page                             T
}

// A moment is a time as a page shows it: relative in the text, exact in the tooltip.
type moment struct{ Exact, Relative string }

// When is for templates.
func (v view[T]) When(t time.Time) moment {
	relative := duration.HumanDuration(v.Now.Sub(t)) + " ago"
	if t.After(v.Now) {
		relative = "in " + duration.HumanDuration(t.Sub(v.Now))
	}
	return moment{Exact: t.UTC().Format(time.RFC3339), Relative: relative}
}

func render[T any](c *console, v *visit, status int, name, title string, page T) (functions.Response, error) {
	var body bytes.Buffer
	data := view[T]{Title: title, Name: name, Root: v.root, CSRF: v.csrf, Version: c.Version, Module: c.Module, Now: c.Now(), Page: page}
	if err := pages().ExecuteTemplate(&body, name+".html", data); err != nil {
		return functions.Response{}, fmt.Errorf("render %s: %w", name, err)
	}
	header := http.Header{"Content-Type": {"text/html; charset=utf-8"}, "Cache-Control": {"no-store"}}
	return functions.Response{Status: status, Header: header, Body: body.Bytes()}, nil
}

func serveAsset(_ context.Context, v *visit) (functions.Response, error) {
	name := v.Params["name"]
	body, err := files.ReadFile("assets/" + name)
	if err != nil {
		return functions.Response{}, fault.NotFound.Errorf("There is no such asset.")
	}
	mediaType := map[string]string{".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}[path.Ext(name)]
	return functions.Response{Header: http.Header{"Content-Type": {mediaType + "; charset=utf-8"}, "Cache-Control": {"max-age=300"}}, Body: body}, nil
}
