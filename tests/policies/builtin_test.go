package policies_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/policies/builtin"
	"postern.dev/postern/tests/harness"
)

func TestEveryBuiltinRuleHasTestsThatPass(t *testing.T) {
	t.Parallel()
	output := harness.New(t).Run(t, "test", "-v", sandboxtest.Repository(t, "policies", "builtin")).Expect(t, 0).Stdout
	for _, set := range builtin.Names() {
		for _, policy := range evaluatorOf(t, "builtin:"+set).Policies(t.Context()).Policies {
			if file := strings.ReplaceAll(policy.Name, "-", "_") + "_test.rego:"; !strings.Contains(output, file) {
				t.Errorf("no test ran in %s", file)
			}
		}
	}
}

func TestTheManualListsEveryBuiltinRule(t *testing.T) {
	t.Parallel()
	page := string(must.Get(os.ReadFile(sandboxtest.Repository(t, "docs", "policies", "builtin-rules.md")))(t))
	for _, set := range builtin.Names() {
		var want, got strings.Builder
		for _, policy := range evaluatorOf(t, "builtin:"+set).Policies(t.Context()).Policies {
			if strings.HasPrefix(policy.Name, set+"/") {
				fmt.Fprintf(&want, "| `%s` | %s | %s |\n", policy.Name, policy.Title, policy.Description)
			}
		}
		for line := range strings.Lines(page) {
			if strings.HasPrefix(line, "| `"+set+"/") {
				got.WriteString(line)
			}
		}
		if want.Len() == 0 || want.String() != got.String() {
			t.Errorf("in docs/policies/builtin-rules.md, the rows of builtin:%s should be:\n%s", set, &want)
		}
	}
}

const plainDeployment = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: %s}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      containers: [{name: app, image: example.com/app:1}]
`

func TestRestrictedAndHardenOnTheApiserver(t *testing.T) {
	t.Parallel()
	p := harness.OnCluster(t)
	namespace := p.Cluster.Namespace(t, p.Module.Labels())
	pods := kubeclient.For[*corev1.Pod](p.Cluster.Client, kubeclient.Pods).In(namespace)
	deployments := kubeclient.For[*appsv1.Deployment](p.Cluster.Client, kubeclient.Deployments).In(namespace)
	apply(t, p.Cluster, namespace, fmt.Sprintf(plainDeployment, "old")+"---"+privilegedPod)
	p.Serve(t, "--policies", "builtin:restricted", "--policies", "builtin:harden").Register(t,
		harness.Rule("", "pods", "pods/ephemeralcontainers"), harness.Rule("apps", "deployments", "replicasets"))

	t.Run("a plain Deployment is hardened and its pod runs", func(t *testing.T) {
		apply(t, p.Cluster, namespace, fmt.Sprintf(plainDeployment, "new"))
		sandboxtest.Eventually(t, func() error {
			if got := must.Get(deployments.Get(t.Context(), "new"))(t).Status; got.ReadyReplicas != 1 || got.CollisionCount != nil {
				return fmt.Errorf("the status is %+v", got)
			}
			return nil
		})
		want := &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false), RunAsNonRoot: new(true),
			Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		}
		if diff := cmp.Diff(want, must.Get(deployments.Get(t.Context(), "new"))(t).Spec.Template.Spec.Containers[0].SecurityContext); diff != "" {
			t.Error(diff)
		}
	})
	t.Run("an older Deployment can be labelled, and is not rolled", func(t *testing.T) {
		labelled := must.Get(deployments.Patch(t.Context(), "old", types.MergePatchType, []byte(`{"metadata":{"labels":{"a":"b"}}}`)))(t)
		if labelled.Generation != 1 {
			t.Errorf("its template changed: %+v", labelled.Spec.Template.Spec)
		}
	})
	t.Run("a debug container in an older Pod is judged and hardened alone", func(t *testing.T) {
		debug := func(context string) (*corev1.Pod, error) {
			patch := `{"spec":{"ephemeralContainers":[{"name":"debug","image":"example.com/sh:1","securityContext":` + context + `}]}}`
			return pods.Sub("ephemeralcontainers").Patch(t.Context(), "web", types.StrategicMergePatchType, []byte(patch))
		}
		_, err := debug(`{"privileged":true}`)
		if err == nil || !strings.Contains(err.Error(), `ephemeral container "debug": securityContext.privileged`) ||
			strings.Contains(err.Error(), `"app"`) {
			t.Errorf("want a denial of the debug container only, got %v", err)
		}
		if context := must.Get(debug(`{}`))(t).Spec.EphemeralContainers[0].SecurityContext; context.SeccompProfile == nil {
			t.Errorf("it was not hardened: %+v", context)
		}
	})
}
