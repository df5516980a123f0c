package plan_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"postern.dev/postern/plan"
)

func TestYAMLReadsBackAsThePlan(t *testing.T) {
	planned := mustPlan(t, `
@ConfigMap a, labels: {"postern.dev/x\n---\nkind: Pod": a}
data: {sha: {{ postern.sha }}, float: "1e10234", word: "no", text: "  indented\n\nlines \n\n", octal: "0755",
  odd: "\x7f\N\L\0é🌍", "<<": "="}
@Pod b, annotations: {postern.dev/depends-on: ConfigMap/a}
spec: {activeDeadlineSeconds: 8611686018427387904, huge: 100000000000000000000000, half: 0.5, none: null,
  empty: {}, list: []}`, plan.Options{})
	text, err := planned.YAML()
	if err != nil {
		t.Fatal(err)
	}
	var got, want []map[string]any
	for _, object := range read(t, "plan.yaml", string(text)) {
		got = append(got, object.Content)
	}
	for _, declaration := range planned.All() {
		want = append(want, declaration.Props)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s\n%s", diff, text)
	}
}

func TestARedactedPlanHoldsNoSecret(t *testing.T) {
	const secret = "@Secret db, annotations: {kubectl.kubernetes.io/last-applied-configuration: hunter2}\ndata: {a: hunter2}\n" +
		"stringData: hunter2"
	planned := mustPlan(t, secret, plan.Options{Shared: read(t, "platform.yaml", secret)})
	for name, format := range map[string]func(*plan.Plan) ([]byte, error){"JSON": (*plan.Plan).JSON, "YAML": (*plan.Plan).YAML} {
		text, err := format(planned.Redacted())
		if err != nil || strings.Contains(string(text), "hunter2") || !strings.Contains(string(text), "Secret/db") {
			t.Errorf("%s: %v\n%s", name, err, text)
		}
		if text, err := format(planned); err != nil || !strings.Contains(string(text), "hunter2") {
			t.Errorf("%s: redacting changed the plan itself: %v", name, err)
		}
	}
}

func TestJSON(t *testing.T) {
	text, err := mustPlan(t, "@Pod a", plan.Options{}).JSON()
	if err != nil {
		t.Fatal(err)
	}
	compact, err := json.Marshal(json.RawMessage(text))
	const want = `{"version":1,"namespace":"pr-7","declarations":[` +
		`{"id":"Namespace/pr-7","dependsOn":[],"props":{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"pr-7"}}},` +
		`{"id":"Pod/a","dependsOn":[],"props":{"apiVersion":"v1","kind":"Pod","metadata":{"name":"a","namespace":"pr-7"}}}],"changes":[]}`
	if err != nil || string(compact) != want {
		t.Errorf("got %s, %v", compact, err)
	}
}

func TestMermaidKeepsNamesAsText(t *testing.T) {
	shared := read(t, "platform.yaml", "@ResourceGraphDefinition app\nspec: {schema: {apiVersion: v1alpha1, kind: App}}")
	const want = `flowchart LR
  subgraph shared["Shared"]
    n1["ResourceGraphDefinition/app"]
  end
  subgraph environment["Namespace/pr-7"]
    n2["App/a#34;#93;#60;b#62;"]
  end
  n1 --> n2
`
	if diff := cmp.Diff(want, string(mustPlan(t, `@App 'a"]<b>'`, plan.Options{Shared: shared}).Mermaid())); diff != "" {
		t.Error(diff)
	}
}
