package sandboxtest

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/kubeclient"
)

func TestRedisKeepsAValueUntilItIsFlushed(t *testing.T) {
	server := Redis(t)
	if server.Process != nil {
		t.Log("Redis is real")
	}
	client := server.Client(t)
	must.Succeed(t, client.Set(t.Context(), "key", "value", 0).Err())
	before := client.Get(t.Context(), "key").Val()
	server.Flush(t)
	if after := client.Get(t.Context(), "key").Val(); before != "value" || after != "" {
		t.Errorf("the value is %q, and after a flush %q", before, after)
	}
}

func TestAModulesNamespacesGoAfterItsTest(t *testing.T) {
	cluster := Shared(t)
	var selector string
	t.Run("a test", func(t *testing.T) {
		name := cluster.Module(t)
		selector = name.Selector()
		_, err := cluster.namespaces().Create(t.Context(), &corev1.Namespace{
			ObjectMeta: metav1.ObjectMeta{Name: Unique("pr"), Labels: name.Labels()},
		})
		must.Succeed(t, err)
	})
	active, err := cluster.namespaces().Collect(t.Context(), kubeclient.ListOptions{
		LabelSelector: selector, FieldSelector: "status.phase=Active",
	})
	if err != nil || len(active) > 0 {
		t.Errorf("%d namespaces are still active (error: %v)", len(active), err)
	}
}
