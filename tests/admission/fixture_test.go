// Package admission_test runs the built binary as a webhook.
package admission_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/tests/harness"
)

const (
	podReview = `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
		"request": {"uid": "1", "operation": "CREATE", "namespace": "shop",
		"kind": {"version": "v1", "kind": "Pod"}, "object": {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}}}}`

	teamPolicy = `# METADATA
# title: Pods name their team
# custom:
#   match: {kinds: [Pod], operations: [CREATE]}
package team

team := object.get(input.request.object, ["metadata", "labels", "example.com/team"], "")

patch contains {"op": "add", "path": ["metadata", "labels", "example.com/team"], "value": "unknown"} if team == ""

warn contains "set the label example.com/team" if team == "unknown"
`
)

func wantDenial(t *testing.T, err error, texts ...string) {
	t.Helper()
	for _, text := range append(texts, "denied the request") {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Fatalf("want a denial with %q, got %v", text, err)
		}
	}
}

func newPod(name string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "example.com/app:1"}}},
	}
}

// save replaces a file in one step, as a mounted ConfigMap does.
func save(t *testing.T, p harness.Postern, name, text string) {
	t.Helper()
	temporary := p.WriteFile(t, name+".new", text)
	must.Succeed(t, os.Rename(temporary, strings.TrimSuffix(temporary, ".new")))
}

// denial posts a review, and gives the message that refuses it.
func denial(t *testing.T, e harness.Endpoint) (string, error) {
	reply, err := e.Try(t, http.MethodPost, e.WebhookPath("validate"), podReview)
	if err != nil {
		return "", err
	}
	var review admissionv1.AdmissionReview
	if json.Unmarshal([]byte(reply.Body), &review) != nil || review.Response == nil || review.Response.Result == nil {
		return "", fmt.Errorf("not a denial: %s", reply)
	}
	return review.Response.Result.Message, nil
}

// denies is a condition to wait for.
func denies(t *testing.T, e harness.Endpoint, want string) func() error {
	return func() error {
		got, err := denial(t, e)
		if err == nil && got != want {
			return fmt.Errorf("denied with %q, want %q", got, want)
		}
		return err
	}
}
