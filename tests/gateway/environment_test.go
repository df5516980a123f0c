package gateway_test

import (
	"fmt"
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/node"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/tests/harness"
)

// This keeps each pod from starting until the test lets it, and so also marks it as having been through admission.
const holdingPolicy = `# METADATA
# custom:
#   match: {kinds: [Pod], operations: [CREATE]}
package hold

patch contains {"op": "add", "path": ["metadata", "annotations", "` + node.PlayAnnotation + `"], "value": "pending"}
`

func TestMicroservicesDemoGoesFromProvisioningToTornDown(t *testing.T) {
	t.Parallel()
	expectWholeLife(t, readFiles(t, sandboxtest.SharedFile(t, "manifests/microservices-demo/release/kubernetes-manifests.yaml")), 12)
}

func TestTheExampleApplicationGoesFromProvisioningToTornDown(t *testing.T) {
	t.Parallel()
	expectWholeLife(t, readFiles(t, sandboxtest.Repository(t, "examples/app/*.yaml")), 4)
}

func expectWholeLife(t *testing.T, files map[string]string, wantPods int) {
	p := harness.OnCluster(t)
	p.WriteFile(t, "policies/hold.rego", holdingPolicy)
	gateway := p.Serve(t, "--policies", "builtin:baseline", "--policies", "policies", "--tick-interval", "1s")
	gateway.Register(t)

	env := callForEnvironment(t, gateway.Endpoint, http.MethodPost, environments, pullRequest(files))
	if env.Status != "provisioning" {
		t.Fatalf("with every pod held, the environment is %+v", env)
	}
	pods := kubeclient.For[*corev1.Pod](p.Cluster.Client, kubeclient.Pods).In(env.Namespace)
	released := map[string]bool{}
	sandboxtest.Eventually(t, func() error {
		all, err := pods.Collect(t.Context(), kubeclient.ListOptions{})
		must.Succeed(t, err)
		for _, pod := range all {
			if released[pod.Name] {
				continue
			}
			if pod.Annotations[node.PlayAnnotation] != string(node.Pending) {
				t.Fatalf("Pod/%s has not been through admission", pod.Name)
			}
			patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:null}}}`, node.PlayAnnotation)
			_, err := pods.Patch(t.Context(), pod.Name, types.MergePatchType, patch)
			must.Succeed(t, err)
			released[pod.Name] = true
		}
		if len(released) != wantPods {
			return fmt.Errorf("%d pods were admitted, want %d", len(released), wantPods)
		}
		return nil
	})
	awaitStatus(t, gateway.Endpoint, env.ID, "ready")

	if got := callForEnvironment(t, gateway.Endpoint, http.MethodDelete, environments+"/"+env.ID, nil); got.Status != "deleting" {
		t.Errorf("while its namespace is still there, the environment is %+v", got)
	}
	awaitStatus(t, gateway.Endpoint, env.ID, "torn_down")
	if namespaceExists(t, p.Cluster, env.Namespace) {
		t.Errorf("the environment is torn down, but %s exists", env.Namespace)
	}
}

func TestASecondGatewayAnswersForTheFirstAlsoAfterAFlush(t *testing.T) {
	t.Parallel()
	redis := sandboxtest.Redis(t)
	p := harness.OnCluster(t).With("POSTERN_REDIS", redis.URL)
	first, second := p.Serve(t), p.Serve(t)

	files := readFiles(t, sandboxtest.Repository(t, "examples/app/cache.yaml"))
	env := callForEnvironment(t, first.Endpoint, http.MethodPost, environments, pullRequest(files))
	awaitStatus(t, first.Endpoint, env.ID, "ready")
	first.Process.Kill()
	expectReady := func(when string) {
		got := callForEnvironment(t, second.Endpoint, http.MethodGet, environments+"/"+env.ID, nil)
		if got.Status != "ready" || got.Namespace != env.Namespace {
			t.Errorf("%s, the second gateway says %+v", when, got)
		}
	}
	expectReady("with a warm cache")
	if keys, err := redis.Client(t).DBSize(t.Context()).Result(); keys == 0 {
		t.Errorf("nothing was cached (error: %v), so a flush would show nothing", err)
	}
	redis.Flush(t)
	expectReady("after a flush")
}
