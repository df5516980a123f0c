// Package gatekeeper_test holds the Gatekeeper dialect to the real Gatekeeper. Start at [TestPosternAnswersAsGatekeeperDoes].
package gatekeeper_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/kube/kinds"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/policies/gatekeeper/importer"
	"postern.dev/postern/tests/harness"
)

// A request is one that both are asked about.
type request struct {
	Name      string
	Operation string
	User      string
	Object    map[string]any
	OldObject map[string]any
	// Want and Lacks are parts of Gatekeeper's answer. They show that the case tests what its name says.
	Want, Lacks []string
}

// Gatekeeper gets the policies through the apiserver, and Postern gets what `import gatekeeper` takes from there.
func TestPosternAnswersAsGatekeeperDoes(t *testing.T) {
	t.Parallel()
	cluster, _ := sandboxtest.Private(t)
	peer := harness.InstallGatekeeper(t, cluster)
	postern := harness.New(t).On(cluster, "postern")

	own := read(t, "testdata/cluster.yaml", "testdata/mutators.yaml", "testdata/constraints.yaml", "testdata/expansion.yaml")
	generated, generatedRequests := randomMutators(t)
	peer.Apply(t, slices.Concat(startProviders(t), own, generated)...)
	ours, imported := serveImport(t, postern, peer, "own")

	t.Run("on our own policies", func(t *testing.T) {
		var requests []request
		must.Succeed(t, yaml.UnmarshalStrict(must.Get(os.ReadFile("testdata/requests.yaml"))(t), &requests))
		agree(t, peer, ours, requests)
	})
	t.Run("on random mutators", func(t *testing.T) {
		expectMany(t, agree(t, peer, ours, generatedRequests), "mutate: patched", "mutate: unchanged", "mutate: failed")
	})
	t.Run("the import leaves out only what Gatekeeper does not run", func(t *testing.T) {
		var left []string
		for _, remark := range imported.Skipped {
			if !strings.HasPrefix(remark.Name, "random-") {
				left = append(left, remark.Name)
			}
		}
		if want := []string{"ports-as-list", "ports-as-map", "egg-hatches", "hen-lays"}; !slices.Equal(left, want) {
			t.Errorf("got %+v, want %q", imported.Skipped, want)
		}
	})
	t.Run("on Gatekeeper's library", func(t *testing.T) {
		policies, requests := library(t)
		peer.Apply(t, policies...)
		ours, more := serveImport(t, postern, peer, "library")
		if more.Mutators != imported.Mutators+16 || more.Constraints != imported.Constraints+16 {
			t.Errorf("the import left out some of the library: %+v", more.Skipped)
		}
		expectMany(t, agree(t, peer, ours, requests), "mutate: patched", "validate: denied")
	})
	t.Run("the import reads both of Gatekeeper's webhooks", func(t *testing.T) {
		peer.Register(t)
		postern.Run(t, "import", "gatekeeper", "--out", "registered").Expect(t, 0,
			"exempt namespaces: gatekeeper-system\n", "Webhook/mutation.gatekeeper.sh", "providers: 3\n")
	})
}

func serveImport(t *testing.T, postern harness.Postern, peer *harness.Gatekeeper, folder string) (*harness.Gateway, importer.Import) {
	var imported importer.Import
	postern.Run(t, "import", "gatekeeper", "--out", folder, "-o", "json").Expect(t, 0).Decode(t, &imported)
	return postern.Serve(t, "--policies", folder, "--prefer-cel", "--policy-timeout", "1m",
		"--provider-cert", peer.Certificate.CertFile, "--provider-key", "file:"+peer.Certificate.KeyFile), imported
}

// agree gives Gatekeeper's answers.
func agree(t *testing.T, peer *harness.Gatekeeper, ours *harness.Gateway, requests []request) (answers []string) {
	for _, r := range requests {
		theirs := "mutate: " + r.ask(t, peer.Endpoint, "/v1/mutate") + "validate: " + r.ask(t, peer.Endpoint, "/v1/admit")
		own := "mutate: " + r.ask(t, ours.Endpoint, "/v1/mutate") + "validate: " + r.ask(t, ours.Endpoint, "/v1/validate")
		if own != theirs {
			t.Errorf("%s: Gatekeeper answers\n%sand Postern\n%s", r.Name, theirs, own)
		}
		has := func(part string) bool { return strings.Contains(theirs, part) }
		if slices.ContainsFunc(r.Lacks, has) || slices.ContainsFunc(r.Want, func(part string) bool { return !has(part) }) {
			t.Errorf("%s: want %q and not %q, but Gatekeeper answers\n%s", r.Name, r.Want, r.Lacks, theirs)
		}
		answers = append(answers, theirs)
	}
	return answers
}

// expectMany keeps agreement from being a matter of course.
func expectMany(t *testing.T, answers []string, outcomes ...string) {
	t.Helper()
	for _, outcome := range outcomes {
		if count := strings.Count(strings.Join(answers, ""), outcome); count < 10 {
			t.Errorf("only %d of the answers are %q", count, outcome)
		}
	}
}

// ask sums an answer up. Messages are sorted, a patch is shown by the object that it gives, and a failure's wording is left out.
func (r request) ask(t *testing.T, endpoint harness.Endpoint, path string) string {
	var review admissionv1.AdmissionReview
	endpoint.Call(t, http.MethodPost, path, r.review()).Expect(t, http.StatusOK).Decode(t, &review)
	response, verdict := review.Response, "unchanged"
	var lines []string
	switch {
	case !response.Allowed && isFailure(response.Result):
		return "failed\n"
	case !response.Allowed:
		verdict, lines = fmt.Sprint("denied ", response.Result.Code), strings.Split(response.Result.Message, "\n")
	case len(response.Patch) > 0:
		patch := must.Get(jsonpatch.DecodePatch(response.Patch))(t)
		var patched map[string]any
		must.Succeed(t, json.Unmarshal(must.Get(patch.Apply(must.Get(json.Marshal(r.Object))(t)))(t), &patched))
		verdict = "patched " + string(must.Get(json.Marshal(patched))(t))
	}
	for _, warning := range response.Warnings {
		lines = append(lines, "warning: "+warning)
	}
	slices.Sort(lines)
	return strings.Join(append([]string{verdict}, lines...), "\n") + "\n"
}

func isFailure(status *metav1.Status) bool {
	return status.Code == http.StatusInternalServerError || strings.Contains(status.Message, "] error: ")
}

func (r request) review() map[string]any {
	subject := unstructured.Unstructured{Object: r.Object}
	if r.Object == nil {
		subject.Object = r.OldObject
	}
	kind := subject.GroupVersionKind()
	resource := kind.GroupVersion().WithResource(kinds.Plural(kind.Kind))
	return map[string]any{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": map[string]any{
		"uid": "1", "operation": cmp.Or(r.Operation, "CREATE"), "userInfo": map[string]string{"username": cmp.Or(r.User, "someone")},
		"kind": metav1.GroupVersionKind(kind), "resource": metav1.GroupVersionResource(resource),
		"name": subject.GetName(), "namespace": subject.GetNamespace(), "object": r.Object, "oldObject": r.OldObject,
	}}
}

func read(t *testing.T, files ...string) (objects []*unstructured.Unstructured) {
	for _, file := range files {
		objects = append(objects, parse(t, file, string(must.Get(os.ReadFile(file))(t)))...)
	}
	return objects
}

func parse(t *testing.T, name, text string) (objects []*unstructured.Unstructured) {
	for _, doc := range must.Get(document.Objects(name, []byte(text)))(t) {
		objects = append(objects, doc.Object())
	}
	return objects
}
