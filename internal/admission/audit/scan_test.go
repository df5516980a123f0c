package audit_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/admission/audit"
	"postern.dev/postern/internal/admission/report"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/policies/load"
)

// A real list takes five minutes to expire, so a stand-in plays the apiserver here.
func TestAScanOutlastsItsListAndNamesAGroupThatIsDown(t *testing.T) {
	answers := map[string]string{
		"/api": `{"items": [{"versions": [{"version": "v1", "resources": [
			{"resource": "pods", "responseKind": {"kind": "Pod"}, "scope": "Namespaced", "verbs": ["create", "list"]}]}]}]}`,
		"/apis": `{"items": [{"metadata": {"name": "apps"}, "versions": [{"version": "v1", "freshness": "Stale"}]},
			{"metadata": {"name": "metrics.k8s.io"}, "versions": [{"version": "v1", "freshness": "Stale"}]}]}`,
		"/api/v1/pods":         `{"kind": "PodList", "metadata": {"continue": "expired"}, "items": [{"metadata": {"name": "first"}}]}`,
		"/api/v1/pods:expired": `{"kind": "Status", "code": 410, "reason": "Expired", "metadata": {"continue": "renewed"}}`,
		"/api/v1/pods:renewed": `{"kind": "PodList", "items": [{"metadata": {"name": "second"}}]}`,
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		key, token := r.URL.Path, r.URL.Query().Get("continue")
		if token != "" {
			key += ":" + token
		}
		if token == "expired" {
			w.WriteHeader(http.StatusGone)
		}
		fmt.Fprint(w, answers[key])
	}))
	defer server.Close()

	kube, err := kubeclient.New(kubeclient.Config{Server: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	loader, err := load.New(t.Context(), load.Options{})
	if err != nil {
		t.Fatal(err)
	}
	evaluator, err := admission.New(admission.Options{Policies: loader.Current})
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	summary, err := audit.Scan{Kube: kube, Evaluator: evaluator}.Run(t.Context(), func(object report.Object) error {
		names = append(names, object.Name)
		return nil
	})
	wantUnread := []string{"apps/v1: its API server is not answering"}
	if err != nil || !slices.Equal(names, []string{"first", "second"}) || !slices.Equal(summary.Unread, wantUnread) {
		t.Errorf("judged %q, left %q unread, and ended with %v", names, summary.Unread, err)
	}
}
