// Package environments_test runs the built binary against a real apiserver, as a user would.
package environments_test

import (
	"fmt"
	"net/http"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/source"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/tests/harness"
)

const environments = "/v1/environments"

// repoOf keeps a test's namespaces apart from every other's.
func repoOf(p harness.Postern) string { return "acme/" + string(p.Module) }

func requestOf(p harness.Postern, pr int, sha, manifests string) preview.Request {
	return preview.Request{Repo: repoOf(p), PR: pr, SHA: sha, Upload: source.Upload{Files: map[string]string{"app.yaml": manifests}}}
}

func configMap(name, value string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {value: %q}}\n", name, value)
}

// run runs a command that answers with an environment.
func run(t *testing.T, p harness.Postern, code int, arguments ...string) (e preview.Environment) {
	t.Helper()
	p.Run(t, append(arguments, "-o", "json")...).Expect(t, code).Decode(t, &e)
	return e
}

func awaitStatus(t *testing.T, gateway *harness.Gateway, id string, want preview.Status) (e preview.Environment) {
	t.Helper()
	sandboxtest.Eventually(t, func() error {
		gateway.Call(t, http.MethodGet, environments+"/"+id, nil).Expect(t, http.StatusOK).Decode(t, &e)
		if e.Status != want {
			return fmt.Errorf("%s is %s (%s), want %s", id, e.Status, e.Reason, want)
		}
		return nil
	})
	return e
}

func list[T metav1.Object](t *testing.T, cluster *sandboxtest.Cluster, resource kubeclient.Resource, namespace, selector string) []T {
	t.Helper()
	options := kubeclient.ListOptions{LabelSelector: selector}
	objects, err := kubeclient.For[T](cluster.Client, resource).In(namespace).Collect(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	return objects
}
