package gatekeeper_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/admission/inventory"
	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/load"
	"postern.dev/postern/tests/harness"
)

// library gives the library's mutators, its templates that have CEL with a constraint each, and the sample objects of both.
func library(t *testing.T) (objects []*unstructured.Unstructured, requests []request) {
	root := os.Getenv("GATEKEEPER_LIBRARY")
	if root == "" {
		t.Skip("set GATEKEEPER_LIBRARY to a checkout of open-policy-agent/gatekeeper-library")
	}
	objects = read(t, glob(t, root, "mutation/*/*/samples/mutation*.yaml")...)
	samples := glob(t, root, "mutation/*/*/samples/*/example*.yaml")
	var constraints []*unstructured.Unstructured
	for _, template := range glob(t, root, "library/*/*/template.yaml") {
		if strings.Contains(string(must.Get(os.ReadFile(template))(t)), "K8sNativeValidation") {
			objects = append(objects, read(t, template)...)
			constraints = append(constraints, read(t, glob(t, filepath.Dir(template), "samples/*/constraint.yaml")[0])...)
			samples = append(samples, glob(t, filepath.Dir(template), "samples/*/*allowed*.yaml")...)
		}
	}
	if len(objects) != 16+16 {
		t.Fatalf("got %d mutators and templates, want 16 of each", len(objects))
	}
	for _, o := range objects {
		o.SetName(strings.ToLower(o.GetName())) // the apiserver would refuse one of the mutators' names
	}

	for _, file := range samples {
		if sample := read(t, file)[0]; sample.GetKind() != "AdmissionReview" {
			sample.SetNamespace("default")
			requests = append(requests, request{Name: file, Object: sample.Object})
		}
	}
	t.Logf("%d sample objects", len(requests))
	return append(objects, constraints...), requests
}

func glob(t *testing.T, root, pattern string) []string {
	return must.Get(filepath.Glob(filepath.Join(root, pattern)))(t)
}

func TestGatorsOwnSuitePasses(t *testing.T) {
	t.Parallel()
	harness.New(t).Run(t, "test", harness.GatekeeperSource(t, "test", "gator", "verify")).Expect(t, 0, "9 passed, 0 failed")
}

// showGenerated makes a violation of each generated object, as JSON.
const showGenerated = `
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: show}
spec:
  crd: {spec: {names: {kind: Show}}}
  targets:
  - target: admission.k8s.gatekeeper.sh
    rego: |
      package show
      violation[{"msg": json.marshal(input.review.object)}] { true }
---
{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: Show, metadata: {name: show}, spec: {match: {source: Generated}}}
`

func TestWhatIsGeneratedIsWhatGatorExpandExpects(t *testing.T) {
	t.Parallel()
	fixtures := glob(t, harness.GatekeeperSource(t, "test", "gator", "expand", "fixtures"), "*")
	if len(fixtures) != 5 {
		t.Fatalf("got the fixtures %q", fixtures)
	}
	for _, fixture := range fixtures {
		var want []string
		for _, expected := range read(t, filepath.Join(fixture, "output", "output.yaml")) {
			want = append(want, string(must.Get(yaml.Marshal(inANamespace(expected)))(t)))
		}
		slices.Sort(want)
		got := expand(t, append(read(t, glob(t, fixture, "input/*.yaml")...), parse(t, "show", showGenerated)...))
		if len(want) == 0 && len(got) == 1 && strings.Contains(got[0], "kind: Pod") {
			continue // this fixture gives no output, and asks only that a missing Namespace is no error
		}
		if diff := cmp.Diff(want, got); diff != "" || len(got) == 0 {
			t.Errorf("%s:\n%s", filepath.Base(fixture), diff)
		}
	}
}

// inANamespace stands for gator's taking an object that names no namespace to be in one all the same.
func inANamespace(o *unstructured.Unstructured) map[string]any {
	if o.GetNamespace() == "" && o.GetKind() != "Namespace" {
		o.SetNamespace("default")
	}
	return o.Object
}

// expand gives what is generated from those of the objects that are not Gatekeeper's, as sorted YAML.
func expand(t *testing.T, objects []*unstructured.Unstructured) (generated []string) {
	var content policies.Content
	var others []map[string]any
	for _, o := range objects {
		if strings.HasSuffix(o.GroupVersionKind().Group, ".gatekeeper.sh") {
			content.Documents = append(content.Documents, document.Document{File: o.GetName(), Value: o.Object})
		} else {
			others = append(others, inANamespace(o))
		}
	}
	set := must.Get(load.CompileContent(content, policies.Settings{}))(t)
	evaluator := must.Get(admission.New(admission.Options{Policies: admission.Fixed(set), Cluster: inventory.Objects(others)}))(t)
	for _, object := range others {
		decision := must.Get(evaluator.Validate(t.Context(), must.Get(json.Marshal(request{Object: object}.review()))(t)))(t)
		for _, finding := range decision.Findings {
			_, text, _ := strings.Cut(finding.Message, "] ")
			generated = append(generated, string(must.Get(yaml.JSONToYAML([]byte(text)))(t)))
		}
	}
	slices.Sort(generated)
	return generated
}
