package stored_test

import (
	"os"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/policies/stored"
)

func TestLastGoodVersionsInFormat1OpenWhole(t *testing.T) {
	cluster := sandboxtest.Shared(t)
	source := stored.Source{Client: cluster.Client, Module: cluster.Module(t), Now: time.Now}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: source.Module.SystemNamespace()}}
	must.Get(kubeclient.For[*corev1.Namespace](cluster.Client, kubeclient.Namespaces).Create(t.Context(), namespace))(t)
	record := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: string(source.Module) + "-last-good-policies"},
		Data:       map[string]string{"objects.v1.json": string(must.Get(os.ReadFile("testdata/format1-last-good.json"))(t))},
	}
	must.Get(kubeclient.For[*corev1.ConfigMap](cluster.Client, kubeclient.ConfigMaps).In(namespace.Name).Create(t.Context(), record))(t)

	var snapshot *stored.Snapshot
	sandboxtest.Eventually(t, func() (err error) { // other tests add and remove definitions
		snapshot, err = source.Read(t.Context())
		return err
	})
	version := snapshot.LastGood["cluster://RequiredLabels.constraints.gatekeeper.sh/owner"]
	if version == nil {
		t.Fatalf("got %v", snapshot.LastGood)
	}
	labels, _, err := unstructured.NestedStringSlice(version.Document.Object().Object, "spec", "parameters", "labels")
	if err != nil || !slices.Equal(labels, []string{"owner"}) || version.GetUID() != "6f1c0d52-8a47-4c1e-9d3b-0e5a7b2c9f10" {
		t.Errorf("got %v, %v", version.Object, err)
	}
}
