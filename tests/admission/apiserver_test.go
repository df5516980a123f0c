package admission_test

import (
	"errors"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/tests/harness"
)

const scalePolicy = `# METADATA
# custom:
#   match: {groups: [apps], kinds: [Deployment], subresources: [scale]}
package scale

deny contains "at most 3 replicas" if input.request.object.spec.replicas > 3
`

const lockedPolicy = `# METADATA
# custom:
#   match: {kinds: [Pod], subresources: [eviction], labels: {locked: "true"}}
package locked

deny contains "it is locked"
`

const debugException = `apiVersion: postern.dev/v1
kind: Exception
metadata: {name: debugging}
spec:
  policy: baseline/privileged
  match: {namespaceSelector: {matchLabels: {debugging: allowed}}}
  reason: An incident
  expires: 2999-01-01
`

const oneOfAKind = `apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: oneofakind}
spec:
  crd: {spec: {names: {kind: OneOfAKind}}}
  targets:
  - target: admission.k8s.gatekeeper.sh
    rego: |
      package oneofakind
      violation[{"msg": sprintf("%s is already here", [other])}] {
        data.inventory.namespace[input.review.namespace].v1.LimitRange[other]
        other != input.review.name
      }
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: OneOfAKind
metadata: {name: one-limit-range}
spec:
  match: {kinds: [{apiGroups: [""], kinds: [LimitRange]}]}
`

func TestTheAPIServerCallsBothWebhooks(t *testing.T) {
	t.Parallel()
	p := harness.OnCluster(t)
	for name, text := range map[string]string{
		"team.rego": teamPolicy, "scale.rego": scalePolicy, "exception.yaml": debugException, "unique.yaml": oneOfAKind,
		"locked.rego": lockedPolicy,
	} {
		p.WriteFile(t, "policies/"+name, text)
	}
	gateway := p.Serve(t, "--policies", "builtin:baseline", "--policies", "policies")
	gateway.Register(t, harness.Rule("", "pods", "pods/ephemeralcontainers", "pods/eviction", "limitranges"),
		harness.Rule("apps", "deployments/scale"))
	client, namespace := p.Cluster.Client, p.Cluster.Namespace(t, p.Module.Labels())
	pods := kubeclient.For[*corev1.Pod](client, kubeclient.Pods).In(namespace)

	t.Run("a privileged pod is denied", func(t *testing.T) {
		pod := newPod("privileged")
		pod.Spec.Containers[0].SecurityContext = &corev1.SecurityContext{Privileged: new(true)}
		_, err := pods.Create(t.Context(), pod)
		wantDenial(t, err, "[baseline/privileged]", `container "app"`, "spec.containers[0].securityContext.privileged")
	})

	t.Run("a plain one comes back mutated, also with no name yet", func(t *testing.T) {
		pod := newPod("")
		pod.GenerateName = "web-"
		created, err := pods.Create(t.Context(), pod)
		must.Succeed(t, err)
		if created.Labels["example.com/team"] != "unknown" {
			t.Errorf("its labels are %v", created.Labels)
		}
	})

	t.Run("kubectl debug is judged, and an exception covers it", func(t *testing.T) {
		debug := func(namespace string) error {
			_, err := pods.In(namespace).Create(t.Context(), newPod("debugged"))
			must.Succeed(t, err)
			_, err = pods.In(namespace).Sub("ephemeralcontainers").Patch(t.Context(), "debugged", types.StrategicMergePatchType,
				[]byte(`{"spec": {"ephemeralContainers": [{"name": "shell", "image": "example.com/shell:1",
					"securityContext": {"privileged": true}}]}}`))
			return err
		}
		wantDenial(t, debug(namespace), `ephemeral container "shell"`)
		must.Succeed(t, debug(p.Cluster.Namespace(t, p.Module.Labels(), map[string]string{"debugging": "allowed"})))
	})

	t.Run("kubectl scale is judged", func(t *testing.T) {
		labels := map[string]string{"app": "web"}
		_, err := kubeclient.For[*appsv1.Deployment](client, kubeclient.Deployments).In(namespace).Create(t.Context(), &appsv1.Deployment{
			ObjectMeta: metav1.ObjectMeta{Name: "web"},
			Spec: appsv1.DeploymentSpec{
				Replicas: new(int32(0)), Selector: &metav1.LabelSelector{MatchLabels: labels},
				Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: newPod("").Spec},
			},
		})
		must.Succeed(t, err)
		scale := kubeclient.For[*autoscalingv1.Scale](client, kubeclient.Deployments).In(namespace).Sub("scale")
		_, err = scale.Patch(t.Context(), "web", types.MergePatchType, []byte(`{"spec": {"replicas": 4}}`))
		wantDenial(t, err, "[scale] at most 3 replicas")
	})

	t.Run("a selector on a subresource reads the parent", func(t *testing.T) {
		evict := func(name string) error {
			eviction := &policyv1.Eviction{
				TypeMeta: metav1.TypeMeta{APIVersion: "policy/v1", Kind: "Eviction"}, ObjectMeta: metav1.ObjectMeta{Name: name},
			}
			_, err := kubeclient.For[*policyv1.Eviction](client, kubeclient.Pods).In(namespace).Sub("eviction").Create(t.Context(), eviction)
			return err
		}
		pod := newPod("locked")
		pod.Labels = map[string]string{"locked": "true"}
		must.Get(pods.Create(t.Context(), pod))(t)
		wantDenial(t, evict("locked"), "[locked] it is locked")
		if err := evict("gone"); !apierrors.IsNotFound(err) {
			t.Errorf("kubectl drain expects a Pod that is gone not to be found, and got %v", err)
		}
	})

	t.Run("a constraint reads the cluster", func(t *testing.T) {
		create := func(client *kubeclient.Client, name string) error {
			resource := kubeclient.Resource{Version: "v1", Kind: "LimitRange", Plural: "limitranges", Namespaced: true}
			_, err := kubeclient.For[*corev1.LimitRange](client, resource).In(namespace).Create(t.Context(),
				&corev1.LimitRange{ObjectMeta: metav1.ObjectMeta{Name: name}})
			return err
		}
		must.Succeed(t, create(client, "first"))
		sandboxtest.Eventually(t, func() error {
			if create(client.DryRun(), "second") == nil {
				return errors.New("the watch has not seen the first")
			}
			return nil
		})
		wantDenial(t, create(client, "second"), "[one-limit-range] first is already here")
	})
}
