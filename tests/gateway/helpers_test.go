// Package gateway_test runs the main job end to end: the built binary, behind Echo and on Lambda,
// with a real apiserver and Redis.
package gateway_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/tests/harness"
)

const (
	environments = "/v1/environments"
	teamLabel    = "example.com/team" // examples/policies adds it
	configMap    = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\n"
)

type provisionRequest struct {
	Repo  string            `json:"repo"`
	PR    int               `json:"pr"`
	SHA   string            `json:"sha"`
	Files map[string]string `json:"files"`
}

type environment struct{ ID, Namespace, Status, Reason string }

// pullRequest is in a repository of its own, because a namespace's name follows from that.
func pullRequest(files map[string]string) provisionRequest {
	return provisionRequest{Repo: "acme/" + sandboxtest.Unique("shop"), PR: 12, SHA: "8202758", Files: files}
}

func readFiles(t *testing.T, pattern string) map[string]string {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	must.Succeed(t, err)
	files := map[string]string{}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		must.Succeed(t, err)
		files[filepath.Base(path)] = string(text)
	}
	return files
}

func examplePolicies(t *testing.T) []string {
	return []string{"--policies", "builtin:baseline", "--policies", sandboxtest.Repository(t, "examples", "policies")}
}

func callForEnvironment(t *testing.T, api harness.Endpoint, method, path string, body any) (answer environment) {
	t.Helper()
	reply := api.Call(t, method, path, body)
	if reply.Status/100 != 2 {
		t.Fatalf("%s %s: %s", method, path, reply)
	}
	reply.Decode(t, &answer)
	return answer
}

func awaitStatus(t *testing.T, api harness.Endpoint, id, want string) {
	t.Helper()
	sandboxtest.Eventually(t, func() error {
		if got := callForEnvironment(t, api, http.MethodGet, environments+"/"+id, nil); got.Status != want {
			return fmt.Errorf("%s is %s (%s), want %s", id, got.Status, got.Reason, want)
		}
		return nil
	})
}

func namespaceExists(t *testing.T, cluster *sandboxtest.Cluster, name string) bool {
	t.Helper()
	_, err := kubeclient.For[*corev1.Namespace](cluster.Client, kubeclient.Namespaces).Get(t.Context(), name)
	if !apierrors.IsNotFound(err) {
		must.Succeed(t, err)
	}
	return err == nil
}

func newPod(name string, privileged bool) *corev1.Pod {
	return &corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Name: "shell", Image: "busybox", SecurityContext: &corev1.SecurityContext{Privileged: &privileged},
		}}},
	}
}
