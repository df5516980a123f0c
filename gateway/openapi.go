package gateway

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/config/schema"
	"postern.dev/postern/internal/identity/caller"
)

// These types are the part of OpenAPI 3.1 that the table needs.
type (
	apiDocument struct {
		OpenAPI    string                             `json:"openapi"`
		Info       map[string]string                  `json:"info"`
		Paths      map[string]map[string]apiOperation `json:"paths"`
		Components struct {
			SecuritySchemes map[string]map[string]string `json:"securitySchemes"`
		} `json:"components"`
	}
	apiOperation struct {
		Summary     string                `json:"summary"`
		Tags        []string              `json:"tags"`
		Parameters  []apiParameter        `json:"parameters,omitempty"`
		RequestBody *apiBody              `json:"requestBody,omitempty"`
		Responses   map[string]*apiBody   `json:"responses"`
		Security    []map[string][]string `json:"security"`
		Role        caller.Role           `json:"x-role,omitempty"`
	}
	apiParameter struct {
		Name        string         `json:"name"`
		In          string         `json:"in"`
		Required    bool           `json:"required,omitempty"`
		Description string         `json:"description,omitempty"`
		Schema      *schema.Schema `json:"schema"`
	}
	apiBody struct {
		Description string                               `json:"description"`
		Content     map[string]map[string]*schema.Schema `json:"content,omitempty"`
	}
)

var securitySchemes = map[functions.Auth]string{functions.APIToken: "apiToken", functions.Webhook: "clientCertificate"}

// openAPI builds the document on first use, to keep it out of a cold start.
func (g *Gateway) openAPI() func(context.Context) (functions.Response, error) {
	build := sync.OnceValues(func() (functions.Response, error) { return functions.JSON(http.StatusOK, g.describe()) })
	return func(context.Context) (functions.Response, error) { return build() }
}

func (g *Gateway) describe() apiDocument {
	document := apiDocument{
		OpenAPI: "3.1.0",
		Info:    map[string]string{"title": "Postern", "version": g.options.Version},
		Paths:   map[string]map[string]apiOperation{},
	}
	document.Components.SecuritySchemes = map[string]map[string]string{
		"apiToken":          {"type": "http", "scheme": "bearer"},
		"clientCertificate": {"type": "mutualTLS"},
	}
	for _, function := range append(slices.Clone(g.options.Table), g.ownRoutes()) {
		for _, route := range function.Routes {
			document.add(function.Name, route)
			if route.Auth == functions.Webhook {
				route.Path += "/{" + secretParameter + "}"
				route.Auth = functions.Open
				document.add(function.Name, route)
			}
		}
	}
	return document
}

func (g *Gateway) ownRoutes() functions.Function {
	own := functions.Function{Name: "gateway"}
	add := func(path string, doc functions.Doc) {
		own.Routes = append(own.Routes, functions.Route{Method: http.MethodGet, Path: path, Auth: functions.Open, Doc: doc})
	}
	health := reflect.TypeFor[healthReport]()
	either := []int{http.StatusOK, http.StatusServiceUnavailable}
	add("/healthz", functions.Doc{Summary: "Whether the process is alive", Response: health, Statuses: either})
	add("/readyz", functions.Doc{Summary: "Whether the process should be sent calls", Response: health, Statuses: either})
	add("/openapi.json", functions.Doc{Summary: "This document"})
	if !g.options.HideMetrics {
		add("/metrics", functions.Doc{Summary: "Metrics in Prometheus's text format"})
	}
	return own
}

func (d apiDocument) add(function string, route functions.Route) {
	operation := apiOperation{
		Summary:    route.Doc.Summary,
		Role:       route.Role,
		Tags:       []string{function},
		Parameters: parametersOf(route),
		Responses:  map[string]*apiBody{"default": bodyOf("A failure", functions.ProblemContentType, reflect.TypeFor[functions.Problem]())},
		Security:   []map[string][]string{},
	}
	if scheme, guarded := securitySchemes[route.Auth]; guarded {
		operation.Security = []map[string][]string{{scheme: {}}}
	}
	if route.Auth == functions.APIToken {
		operation.Role = cmp.Or(route.Role, caller.Admin)
	}
	if route.Doc.Request != nil {
		operation.RequestBody = bodyOf("The request", "application/json", route.Doc.Request)
	}
	statuses := route.Doc.Statuses
	if len(statuses) == 0 {
		statuses = []int{http.StatusOK}
	}
	for _, status := range statuses {
		operation.Responses[strconv.Itoa(status)] = bodyOf(http.StatusText(status), "application/json", route.Doc.Response)
	}
	if d.Paths[route.Path] == nil {
		d.Paths[route.Path] = map[string]apiOperation{}
	}
	d.Paths[route.Path][strings.ToLower(route.Method)] = operation
}

func parametersOf(route functions.Route) []apiParameter {
	var parameters []apiParameter
	text := schema.For(reflect.TypeFor[string]())
	for _, match := range pathParameter.FindAllStringSubmatch(route.Path, -1) {
		parameters = append(parameters, apiParameter{Name: match[1], In: "path", Required: true, Schema: text})
	}
	for _, name := range slices.Sorted(maps.Keys(route.Doc.Query)) {
		parameters = append(parameters, apiParameter{Name: name, In: "query", Description: route.Doc.Query[name], Schema: text})
	}
	return parameters
}

// bodyOf allows further members, since an answer may grow, and a review or a job holds more than Postern reads.
func bodyOf(description, mediaType string, goType reflect.Type) *apiBody {
	if goType == nil {
		return &apiBody{Description: description}
	}
	shape := schema.Open(goType)
	return &apiBody{Description: description, Content: map[string]map[string]*schema.Schema{mediaType: {"schema": shape}}}
}
