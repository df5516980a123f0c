package gateway_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/tests/harness"
)

func TestTheAPIServerCallsBothWebhooks(t *testing.T) {
	t.Parallel()
	p := harness.OnCluster(t).With("POSTERN_WEBHOOK_SECRET", harness.WebhookSecret)
	p.Serve(t, examplePolicies(t)...).Register(t)
	expectPodsJudged(t, p.Cluster.Config, p.Cluster.Namespace(t, p.Module.Labels()))
}

// expectPodsJudged expects builtin:baseline and examples/policies to be in force in the namespace.
func expectPodsJudged(t *testing.T, cluster kubeclient.Config, namespace string) {
	t.Helper()
	var warnings []string
	cluster.OnWarning = func(text string) { warnings = append(warnings, text) }
	client, err := kubeclient.New(cluster)
	must.Succeed(t, err)
	pods := kubeclient.For[*corev1.Pod](client, kubeclient.Pods).In(namespace)

	plain, err := pods.Create(t.Context(), newPod("plain", false))
	must.Succeed(t, err)
	if got := plain.Labels[teamLabel]; got != "unknown" {
		t.Errorf("the plain pod's team is %q, want the one that the policy adds", got)
	}
	if !slices.ContainsFunc(warnings, func(w string) bool { return strings.Contains(w, "set the label "+teamLabel) }) {
		t.Errorf("the warnings are %q, without the policy's", warnings)
	}

	_, err = pods.Create(t.Context(), newPod("intruder", true))
	for _, want := range []string{"baseline/privileged", "shell", "spec.containers[0].securityContext.privileged"} {
		if !apierrors.IsForbidden(err) || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("the privileged pod gives %v, want a denial that names %s", err, want)
		}
	}
}
