package inspect_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/kube/inspect"
	"postern.dev/postern/internal/kube/ready"
	"postern.dev/postern/internal/sandbox/node"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
)

func TestHiccupsLongAfterTheApplyFailNothing(t *testing.T) {
	t.Parallel()
	cluster := sandboxtest.Shared(t)
	namespace := cluster.Namespace(t)
	must.Get(kubeclient.For[*corev1.Pod](cluster.Client, kubeclient.Pods).In(namespace).Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: node.NoNetwork.Image()}}},
	}))(t)
	expect := func(later time.Duration, want ready.State, reason string) {
		t.Helper()
		sandboxtest.Eventually(t, func() error {
			pod := must.Get(kubeclient.For[*unstructured.Unstructured](cluster.Client, kubeclient.Pods).In(namespace).Get(t.Context(), "web"))(t)
			inspector := inspect.Inspector{Client: cluster.Client, Namespace: namespace, Timeout: 30 * time.Minute, Now: time.Now().Add(later)}
			got := must.Get(inspector.Judge(t.Context(), inspect.Subject{Live: pod, AppliedAt: time.Now().Add(-24 * time.Hour)}))(t)[0]
			if got.State != want || !strings.Contains(got.Reason, reason) {
				return fmt.Errorf("want %s with %q, got %v", want, reason, got)
			}
			return nil
		})
	}
	expect(0, ready.Provisioning, "FailedCreatePodSandBox")
	expect(time.Hour, ready.Failed, "past the timeout")
	cluster.Play(t, namespace, node.NoImage)
	expect(0, ready.Provisioning, "ImagePullBackOff")
	expect(13*time.Minute, ready.Failed, "ImagePullBackOff")
	cluster.Play(t, namespace, node.Healthy)
	expect(0, ready.Ready, "")
}
