// Package runs_test sends jobs to the example runner through the real apiserver's pod proxy.
// No container runs in the sandbox, so the runner is a process that the pod's address leads to.
package runs_test

import (
	"fmt"
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/runner"
	"postern.dev/postern/internal/sandbox/child"
	"postern.dev/postern/internal/sandbox/loopback"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/tests/harness"
)

// fixture is a Postern with only the rights that runs ask for, in a namespace where the apiserver
// itself enforces the restricted standard.
type fixture struct {
	harness.Postern
	admin     *sandboxtest.Cluster
	namespace string
	pods      kubeclient.Collection[*corev1.Pod]
	runner    *child.Process
}

// newFixture takes the entries of "runners", with %[1]s for the namespace.
func newFixture(t *testing.T, runners string) fixture {
	t.Parallel()
	admin := sandboxtest.Shared(t)
	f := fixture{admin: admin, namespace: admin.Namespace(t, map[string]string{"pod-security.kubernetes.io/enforce": "restricted"})}
	f.pods = kubeclient.For[*corev1.Pod](admin.Client, kubeclient.Pods).In(f.namespace)
	account := admin.As(t, admin.Token(t, f.namespace, "default"))
	f.Postern = harness.New(t).On(account, admin.Module(t)).With("POSTERN_FUNCTIONS", "runs,tick,doctor")
	f.grant(t, f.namespace)
	f.WriteFile(t, "postern.yaml", "runners:\n"+fmt.Sprintf(runners, f.namespace))

	port, example := sandboxtest.FreePort(t), harness.New(t)
	example.Binary = harness.Build(t, "examples/runner")
	f.runner = example.Start(t, "-listen", loopback.Address(port))
	must.Succeed(t, f.runner.Await(t.Context(), loopback.Listening(port)))
	admin.Route(t, f.namespace, 8080, port)
	return f
}

const plainRunner = "  default: {namespace: %[1]s, image: example.com/runner:1}\n"

func (f fixture) grant(t *testing.T, namespace string) {
	rbac := func(kind, plural string) kubeclient.Resource {
		return kubeclient.Resource{Group: rbacv1.GroupName, Version: "v1", Kind: kind, Plural: plural, Namespaced: true}
	}
	meta := metav1.ObjectMeta{Namespace: namespace, Name: "runs"}
	role := &rbacv1.Role{ObjectMeta: meta, Rules: runner.Rules()}
	_, err := kubeclient.For[*rbacv1.Role](f.admin.Client, rbac("Role", "roles")).Create(t.Context(), role)
	must.Succeed(t, err)
	_, err = kubeclient.For[*rbacv1.RoleBinding](f.admin.Client, rbac("RoleBinding", "rolebindings")).Create(t.Context(), &rbacv1.RoleBinding{
		ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: meta.Name},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: f.namespace, Name: "default"}},
	})
	must.Succeed(t, err)
	sandboxtest.Eventually(t, func() error {
		_, err := kubeclient.For[*corev1.Pod](f.Cluster.Client, kubeclient.Pods).In(namespace).List(t.Context(), kubeclient.ListOptions{})
		return err
	})
}

func (f fixture) livePods(t *testing.T) (live []*corev1.Pod) {
	t.Helper()
	pods, err := f.pods.Collect(t.Context(), kubeclient.ListOptions{})
	must.Succeed(t, err)
	for _, pod := range pods {
		if pod.DeletionTimestamp == nil {
			live = append(live, pod)
		}
	}
	return live
}

func (f fixture) expectPods(t *testing.T, want int) []*corev1.Pod {
	t.Helper()
	pods := f.livePods(t)
	if len(pods) != want {
		t.Fatalf("there are %d pods, want %d", len(pods), want)
	}
	return pods
}

func words(id string) map[string]string {
	return map[string]string{"jobId": id, "kind": "words", "text": "one two three"}
}

// submit repeats the call for as long as it is asked to.
func submit(t *testing.T, api harness.Endpoint, run string, job any) (reply harness.Reply) {
	t.Helper()
	sandboxtest.Eventually(t, func() error {
		if reply = api.Call(t, http.MethodPost, "/v1/runs/"+run+"/jobs", job); reply.Status == http.StatusAccepted {
			return fmt.Errorf("%s", reply)
		}
		return nil
	})
	return reply
}

func awaitJob(t *testing.T, api harness.Endpoint, run, id string, want runner.Status) (reply harness.Reply) {
	t.Helper()
	sandboxtest.Eventually(t, func() error {
		var job runner.Job
		reply = api.Call(t, http.MethodGet, "/v1/runs/"+run+"/jobs/"+id, nil).Expect(t, http.StatusOK)
		reply.Decode(t, &job)
		if job.Status != want {
			return fmt.Errorf("%s, want a job that is %s", reply, want)
		}
		return nil
	})
	return reply
}
