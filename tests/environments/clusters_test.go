package environments_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/tests/harness"
)

// One cluster serves both purposes, since a group that is down keeps every namespace in it from going.
func TestANamedClusterInWhichOneAPIGroupIsDown(t *testing.T) {
	t.Parallel()
	far, _ := sandboxtest.Private(t)
	takeAGroupDown(t, far)
	p := harness.OnCluster(t)
	reachBy := func(settings string) {
		p.WriteFile(t, "postern.yaml", "version: 1\nclusters:\n  far: {"+settings+"}\nblueprints:\n  shop: {repo: acme/shop, cluster: far}\n")
	}
	reachBy(fmt.Sprintf("kubeconfig: %q", far.Kubeconfig))
	p.Stdin = configMap("settings", "1")

	e := run(t, p, 0, "provision", "-f", "-", "--blueprint", "shop", "--pr", "1", "--wait")
	there := list[*corev1.Namespace](t, far, kubeclient.Namespaces, "", p.Module.Selector())
	here := list[*corev1.Namespace](t, p.Cluster, kubeclient.Namespaces, "", p.Module.Selector())
	if len(there) != 1 || there[0].Name != e.Namespace || len(here) != 1 || here[0].Name != p.Module.SystemNamespace() {
		t.Errorf("the named cluster has %v, and the default one %v", there, here)
	}
	p.Run(t, "doctor").Expect(t, 0, "cluster far")
	p.Run(t, "tick").Expect(t, 0, "Nothing to do")

	p.WriteFile(t, "far.pem", string(far.Config.CAData))
	reachBy(fmt.Sprintf("server: %q, caFile: far.pem, token: {env: FAR_TOKEN}", far.Config.Server))
	p.Run(t, "doctor").Expect(t, 1, "cluster far", "FAR_TOKEN")
	refused := p.With("FAR_TOKEN", "not-the-token").Run(t, "status", e.ID)
	if refused.Code == 0 || strings.Contains(refused.String(), "not-the-token") {
		t.Errorf("a wrong token gave %s", refused)
	}
	p = p.With("FAR_TOKEN", far.Config.Token)
	p.Run(t, "status", e.ID).Expect(t, 0, "ready")

	run(t, p, 0, "teardown", "--blueprint", "shop", "--pr", "1")
	sandboxtest.Eventually(t, func() error {
		if stuck := run(t, p, 0, "status", e.ID); stuck.Status != preview.Deleting || !strings.Contains(stuck.Reason, "down.example.com") {
			return fmt.Errorf("it is %s: %s", stuck.Status, stuck.Reason)
		}
		return nil
	})
}

// takeAGroupDown registers an API group whose Service does not exist.
func takeAGroupDown(t *testing.T, cluster *sandboxtest.Cluster) {
	t.Helper()
	documents, err := document.Objects("down.yaml", []byte(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService,
	  metadata: {name: v1.down.example.com},
	  spec: {group: down.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1,
	  service: {namespace: default, name: missing}}}`))
	if err == nil {
		resource := kubeclient.Resource{Group: "apiregistration.k8s.io", Version: "v1", Kind: "APIService", Plural: "apiservices"}
		_, err = kubeclient.For[*unstructured.Unstructured](cluster.Client, resource).Create(t.Context(), documents[0].Object())
	}
	if err != nil {
		t.Fatal(err)
	}
	sandboxtest.Eventually(t, func() error {
		if discovery, err := cluster.Client.Discover(t.Context()); err != nil || len(discovery.Unavailable) == 0 {
			return errors.Join(errors.New("no group is down yet"), err)
		}
		return nil
	})
}
