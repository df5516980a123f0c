package compatibility_test

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"postern.dev/postern/internal/fault/must"
)

// addSchema lists what a JSON Schema allows at a path, and below it.
func (l *listing) addSchema(path string, value any) {
	schema, _ := value.(map[string]any)
	if schema == nil && value != true {
		return
	}

	types, several := schema["type"].([]any)
	if !several {
		types = []any{cmp.Or(schema["type"], "anything")}
	}
	for _, name := range types {
		l.add(path, "may be", name.(string))
	}
	choices, _ := schema["enum"].([]any)
	for _, choice := range choices {
		l.add(path, "may be", jsonText(choice))
	}
	if schema["default"] != nil {
		l.add(path, "defaults to", jsonText(schema["default"]))
	}

	// Kubernetes defines what is in these, and keeps its own promise.
	if slices.Contains([]string{".affinity", ".volumes", ".topologySpreadConstraints"}, filepath.Ext(path)) {
		return
	}
	members, _ := schema["properties"].(map[string]any)
	for name, member := range members {
		l.addSchema(path+"."+name, member)
	}
	l.addSchema(path+".*", schema["additionalProperties"])
	l.addSchema(path+"[]", schema["items"])
}

func jsonText(value any) string {
	text, _ := json.Marshal(value) // it was decoded from JSON
	return string(text)
}

func TestTheConfigurationKeys(t *testing.T) {
	t.Parallel()
	var schema any
	newPostern(t).Run(t, "config", "--schema").Expect(t, 0).Decode(t, &schema)

	var facts listing
	facts.addSchema("$", schema)
	facts.expectReleased(t, "configuration.txt")
}

func TestTheHelmValues(t *testing.T) {
	t.Parallel()
	p := newPostern(t)
	p.Run(t, "manifests", "--format", "helm", "--out", "chart").Expect(t, 0)
	var schema any
	must.Succeed(t, json.Unmarshal(must.Get(os.ReadFile(filepath.Join(p.Dir, "chart", "values.schema.json")))(t), &schema))

	var facts listing
	facts.addSchema("$", schema)
	facts.expectReleased(t, "helm-values.txt")
}

// An operation is what OpenAPI says of one route.
type operation struct {
	Parameters  []struct{ Name, In string }
	RequestBody body
	Responses   map[string]body
	Security    []map[string][]string
}

type body struct {
	Content map[string]struct{ Schema any }
}

func TestTheRoutes(t *testing.T) {
	t.Parallel()
	var api struct {
		Paths map[string]map[string]operation
	}
	newPostern(t).Serve(t).Call(t, http.MethodGet, "/openapi.json", nil).Expect(t, http.StatusOK).Decode(t, &api)

	var facts listing
	for path, methods := range api.Paths {
		for method, operation := range methods {
			facts.addRoute(strings.ToUpper(method)+" "+path, operation)
		}
	}
	facts.expectReleased(t, "routes.txt")
}

func (l *listing) addRoute(route string, op operation) {
	if len(op.Security) == 0 {
		l.add(route, "needs no token or certificate")
	}
	for _, schemes := range op.Security {
		l.add(route, "accepts", jsonText(slices.Sorted(maps.Keys(schemes))))
	}
	for _, parameter := range op.Parameters {
		l.add(route, parameter.In, parameter.Name)
	}
	for _, content := range op.RequestBody.Content {
		l.addSchema(route+" request $", content.Schema)
	}
	for status, response := range op.Responses {
		l.add(route, status)
		for mediaType, content := range response.Content {
			l.add(route, status, mediaType)
			l.addSchema(route+" response $", content.Schema)
		}
	}
}
