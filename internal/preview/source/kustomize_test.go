package source_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/preview/source"
	"postern.dev/postern/plan"
)

func TestKustomizeCarriesVariables(t *testing.T) {
	upload := source.Upload{Paths: []string{"overlay"}, Files: files{
		"base/kustomization.yaml": "resources: [web.yaml]",
		"base/web.yaml": "# The shop.\napiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\n" +
			"spec:\n  replicas: {{ postern.pr | int }}\n  template: {spec: {containers: [{name: web, image: web}]}}",
		"overlay/settings.env": "\uFEFFCOMMIT={{ postern.sha }}\r\n",
		"overlay/panel.json":   "{\"legend\": \"{{pod}}\"}\r\n",
		"overlay/suffix.yaml": "apiVersion: builtin\nkind: SuffixTransformer\nmetadata: {name: a}\n" +
			"suffix: -x\nfieldSpecs: [{kind: Deployment, path: metadata/name}]",
		"overlay/kustomization.yaml": `resources: [../base]
images: [{name: web, newTag: {{ postern.sha }}}]
transformers: [suffix.yaml]
configMapGenerator: [{name: settings, envs: [settings.env], files: [panel.json]}]
secretGenerator: [{name: token, literals: ["url=https://{{ postern.pr }}", fixed=a], options: {disableNameSuffixHash: true}}]`,
	}}
	build := func(sha string) []plan.Declaration {
		variables := plan.Variables{Values: map[string]string{"sha": sha, "pr": "7"}}
		objects, err := upload.Load(t.Context(), source.Options{Variables: variables})
		must.Succeed(t, err)
		planned, err := plan.New(objects, plan.Options{Namespace: "pr-7", Variables: variables})
		must.Succeed(t, err)
		return planned.Objects
	}
	declared := build("8202758")
	secret, settings, web := declared[0], declared[1], declared[2]
	wantJSON(t, []any{secret.Props["data"], secret.Props["stringData"]}, `[{"fixed":"YQ=="},{"url":"https://7"}]`)
	wantJSON(t, settings.Props["data"], `{"COMMIT":"8202758","panel.json":"{\"legend\": \"{{pod}}\"}\r\n"}`)
	wantJSON(t, web.Props["spec"], `{"replicas":7,"template":{"spec":{"containers":[{"image":"web:8202758","name":"web"}]}}}`)
	wantJSON(t, web.Props["metadata"], `{"name":"web-x","namespace":"pr-7"}`)
	if got := web.Origin.At("spec.replicas").String(); got != "base/web.yaml:6" {
		t.Errorf("the replicas are at %s", got)
	}
	if settings.ID == build("1e10234")[1].ID || settings.ID != build("8202758")[1].ID {
		t.Error("a generated ConfigMap's name does not follow its variables")
	}
}

func TestKustomizeFetchesNothing(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("fetched %s", r.URL) }))
	defer server.Close()
	const builtin = `{apiVersion: builtin, metadata: {name: a}, `
	for _, kustomization := range []string{
		"resources: [URL]", "Resources: [URL]", "bases: [git::URL]", "components: [URL]", "crds: [URL]", "configurations: [URL]",
		"patches: [{path: URL}]", "patchesJson6902: [{path: URL}]", "patchesStrategicMerge: [URL]", `patchesStrategicMerge: ["URL#\n"]`,
		"replacements: [{path: URL}]", "configMapGenerator: [{name: a, files: [a=URL]}]", "secretGenerator: [{name: a, envs: [URL]}]",
		"secretGenerator: [{name: a, env: URL}]", "transformers: [URL]", "generators: [URL]", "validators: [URL]",
		"transformers: ['" + builtin + "kind: PatchTransformer, PATH: URL}']",
		"transformers: ['" + builtin + "kind: PatchStrategicMergeTransformer, paths: [URL]}']",
		"transformers: ['" + builtin + "kind: ReplacementTransformer, replacements: [{path: URL}]}']",
		"transformers: ['" + builtin + "kind: ValueAddTransformer, targetFilePath: URL}']",
		"generators: ['" + builtin + "kind: ConfigMapGenerator, files: [a=URL]}']",
	} {
		upload := source.Upload{Files: files{
			"kustomization.yaml": "resources: [base]", "base/Kustomization": strings.ReplaceAll(kustomization, "URL", server.URL+"/a/b"),
		}}
		_, err := upload.Load(t.Context(), source.Options{})
		wantError(t, err, fault.Invalid, "remote bases and files are refused")
	}
}

func TestBadKustomizations(t *testing.T) {
	for kustomization, want := range map[string]string{
		"resources:\n- a.yaml\n- gone.yaml": `kustomization.yaml:3: resources[1]: "gone.yaml": no such file or folder`,
		"resources: [../a.yaml]":            `kustomization.yaml:1: resources[0]: "../a.yaml" is outside the repository`,
		"resources: [/a.yaml]":              `"/a.yaml" is outside the repository`,
		"resources: [broken.yaml]":          "broken.yaml:2: invalid YAML",
		"resources: [a.yaml, a.yaml]":       "already registered id",
		"resources: [.]":                    "cycle detected",
		"resource: [a.yaml]":                `kustomization.yaml:1: invalid Kustomization: json: unknown field "resource"`,
		"helmCharts: [{name: a}]":           "Kustomize's Helm plugin is refused",
		"openapi: {path: a.yaml}":           "a schema of its own is refused",
		"crds: [tree.json]":                 "crds[0]: definitions that use $ref are refused",
		"{resources: [blank.yaml], configMapGenerator: [{name: a, behavior: merge}]}": "it failed on a malformed object: " +
			"is one of its keys empty",
		"generators: [plugin.yaml]":                "the plugin Exec is refused",
		"transformers: [.]":                        "must be a file that configures one of Kustomize's built-in plugins",
		"secretGenerator: [{literals: [hunter2]}]": "secretGenerator[0].literals[0]: must be KEY=VALUE",
		"patches: [{patch: 'password: hunter2'}]":  "(inline)",
	} {
		upload := source.Upload{Files: files{
			"kustomization.yaml": kustomization, "a.yaml": configMap("a"), "broken.yaml": "a: 1\nb: c: d",
			"tree.json":   `{"v1.Tree": {"Schema": {"properties": {"kind": {}, "apiVersion": {}, "metadata": {}, "child": {"$ref": "v1.Tree"}}}}}`,
			"blank.yaml":  configMap("a") + `data: {"": hunter2}`,
			"plugin.yaml": "apiVersion: example.com/v1\nkind: Exec\nmetadata: {name: a}",
		}}
		_, err := upload.Load(t.Context(), source.Options{})
		wantError(t, err, fault.Invalid, want)
		if strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("a secret is in the error: %v", err)
		}
	}
}

func TestKustomizeIsHeldToTheAliasLimit(t *testing.T) {
	upload := source.Upload{Files: files{"kustomization.yaml": "resources: [a.txt]", "a.txt": configMap("a") + "data: &a [*a]"}}
	_, err := upload.Load(t.Context(), source.Options{})
	wantError(t, err, fault.TooLarge, "a.txt:5: nested more than 200 levels deep")
}

func TestAGeneratorsFileMayLookLikeAnAddress(t *testing.T) {
	upload := source.Upload{Files: files{
		"kustomization.yaml": "configMapGenerator: [{name: a, files: [logo.svg=logo@2x.svg]}]", "logo@2x.svg": "drawing",
	}}
	objects, err := upload.Load(t.Context(), source.Options{})
	must.Succeed(t, err)
	wantJSON(t, objects[0].Content["data"], `{"logo.svg":"drawing"}`)
}
