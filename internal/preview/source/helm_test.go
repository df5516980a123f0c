package source_test

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/preview/source"
	"postern.dev/postern/internal/sandbox/programs"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/plan"
)

func withHelm(t *testing.T) {
	t.Setenv("PATH", filepath.Dir(sandboxtest.Program(t, programs.Helm))+string(os.PathListSeparator)+os.Getenv("PATH"))
}

func shopChart(more files) files {
	chart := files{
		"shop/Chart.yaml":  "apiVersion: v2\nname: shop\nversion: 1.0.0",
		"shop/values.yaml": "tag: repeated\ntag: {{ postern.sha }}\nsize: small\nowner: chart",
		"shop/templates/settings.yaml": configMap("{{ .Release.Name }}") + `data:
  all: {{ list .Values.tag .Values.size .Values.owner .Release.Namespace | join " " }}
  direct: repeated
  direct: {{ postern.sha }}
`,
	}
	maps.Copy(chart, more)
	return chart
}

func TestHelmRendersAChart(t *testing.T) {
	withHelm(t)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("fetched %s", r.URL) }))
	defer server.Close()
	hook := func(name, event string) string {
		return configMap(name) + "  annotations: {helm.sh/hook: " + event + "}"
	}
	checkout(t, shopChart(files{
		".git/HEAD": "", "preview.yaml": "size: large\nowner: file",
		"shop/Chart.yaml": "\uFEFFapiVersion: v2\r\nname: shop\r\nversion: 1.0.0\r\n" +
			"dependencies: [{name: db, version: 1.0.0, repository: 'file://../db'}]",
		"shop/values.schema.json":   `{"$ref": "` + server.URL + `/schema.json"}`,
		"shop/templates/hooks.yaml": hook("first", "pre-install") + "\n---\n" + hook("test", "test"), "shop/templates/NOTES.txt": "Enjoy.",
		"db/Chart.yaml": "apiVersion: v2\nname: db\nversion: 1.0.0", "db/templates/db.yaml": utf16(t, configMap("db")),
	}))
	variables := plan.Variables{Values: map[string]string{"sha": "8202758", "pr": "7", "namespace": "pr-7"}}
	objects, err := source.Read(t.Context(), []string{"shop"}, nil, source.Options{
		Variables: variables,
		Helm:      source.Helm{ValuesFiles: []string{"../preview.yaml"}, Values: map[string]any{"owner": "pr-{{ postern.pr }}"}},
	})
	wantObjects(t, objects, err,
		"shop/charts/db/templates/db.yaml db", "shop/templates/settings.yaml shop",
		"shop/templates/hooks.yaml first", "shop/templates/hooks.yaml test")
	planned, err := plan.New(objects, plan.Options{Namespace: "pr-7", Variables: variables})
	must.Succeed(t, err)
	settings := planned.Objects[len(planned.Objects)-1]
	wantJSON(t, []any{len(planned.Objects), settings.Follows, settings.Props["data"]},
		`[3,["ConfigMap/first"],{"all":"8202758 large pr-7 pr-7","direct":"8202758"}]`)
}

func TestBadCharts(t *testing.T) {
	withHelm(t)
	const described = "apiVersion: v2\nname: shop\nversion: 1.0.0\n"
	for want, more := range map[string]files{
		"shop/templates/a.yaml:2":          {"shop/templates/a.yaml": "\n{{ fail \"no\" }}"},
		"missing in charts/ directory: db": {"shop/Chart.yaml": described + "dependencies: [{name: db, version: 1.0.0}]"},
		"run 'helm dependency build'": {
			"shop/Chart.yaml": described + "dependencies: [{name: db, repository: 'https://charts.example.com'}]",
		},
		"helm: execution error at (shop/templates/a.yaml:1:3): no": {
			"shop/templates/a.yaml": `{{ fail "no" }}`, "shop/values.yaml": "db: {a: 1}",
			"shop/charts/db/Chart.yaml":  "apiVersion: v2\nname: db\nversion: 1.0.0",
			"shop/charts/db/values.yaml": "a: {warned: " + strings.Repeat("about ", 500) + "}",
		},
		`the dependency "db" is not a chart in the`: {
			"shop/Chart.yaml": described + "dependencies: [{name: db, repository: 'file://../../db'}]",
		},
		`shop/values.yaml: a: unknown variable "postern.a"`: {"shop/values.yaml": "a: {{ postern.a }}"},
	} {
		variables := plan.Variables{Values: map[string]string{"sha": "a"}}
		_, err := source.Upload{Files: shopChart(more)}.Load(t.Context(), source.Options{Variables: variables})
		wantError(t, err, fault.Invalid, want)
	}
}

func TestAChartThatNeverFinishesIsStopped(t *testing.T) {
	helm := sandboxtest.Program(t, programs.Helm)
	checkout(t, shopChart(files{
		"shop/values.yaml": "", "shop/templates/settings.yaml": "{{ range until 100000 }}{{ range until 100000 }}{{ end }}{{ end }}",
	}))
	_, err := source.RunHelm(t.Context(), helm, ".", []string{"template", "./shop"}, 200*time.Millisecond)
	wantError(t, err, fault.TooLarge, "it takes longer than 200ms to render")
}

func TestAChartIsRefusedByNameWithoutHelm(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	_, err := source.Upload{Files: shopChart(nil)}.Load(t.Context(), source.Options{})
	wantError(t, err, fault.Invalid, "shop/Chart.yaml is a Helm chart, and the helm program is not installed here")
}
