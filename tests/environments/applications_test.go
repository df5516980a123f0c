package environments_test

import (
	"net/http"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/tests/harness"
)

const boutique = "microservices-demo/release/kubernetes-manifests.yaml"

func TestPublicApplicationsAreReadyForTwoPullRequestsAtOnce(t *testing.T) {
	t.Parallel()
	// The release of the boutique has a test of its own, over HTTP.
	for _, path := range []string{
		"microservices-demo/kustomize", "podinfo/kustomize", "podinfo/deploy/webapp",
		"voting-app/k8s-specifications", "guestbook/web/guestbook/all-in-one",
	} {
		t.Run(path, func(t *testing.T) {
			t.Parallel()
			readyTwice(t, sandboxtest.SharedFile(t, "manifests", path))
		})
	}
}

func TestTheExampleIsReadyForTwoPullRequestsAtOnce(t *testing.T) {
	t.Parallel()
	first, second := readyTwice(t, sandboxtest.Repository(t, "examples", "app"))
	if first.URL == nil || second.URL == nil || *first.URL == *second.URL {
		t.Errorf("the URLs are %v and %v", first.URL, second.URL)
	}
}

func readyTwice(t *testing.T, path string) (first, second preview.Environment) {
	t.Helper()
	p := harness.OnCluster(t)
	provision := func(pr string) preview.Environment {
		return run(t, p, 0, "provision", "-f", path, "--repo", repoOf(p), "--pr", pr, "--sha", "8202758", "--wait")
	}
	first, second = provision("1"), provision("2")
	var page preview.Page
	p.Run(t, "status", "-o", "json").Expect(t, 0).Decode(t, &page)
	if len(page.Items) != 2 || page.Items[0].Status != preview.Ready || page.Items[1].Status != preview.Ready {
		t.Errorf("the listing is %+v", page)
	}
	return first, second
}

func TestTheBoutiquePassesAdmissionAndIsTornDownOverHTTP(t *testing.T) {
	t.Parallel()
	manifests, err := os.ReadFile(sandboxtest.SharedFile(t, "manifests", boutique))
	if err != nil {
		t.Fatal(err)
	}
	p := harness.OnCluster(t)
	gateway := p.Serve(t, "--decision-log-all")
	gateway.Register(t)
	var first, second preview.Environment
	gateway.Call(t, http.MethodPost, environments, requestOf(p, 1, "a", string(manifests))).
		Expect(t, http.StatusAccepted, `"provisioning"`).Decode(t, &first)
	gateway.Call(t, http.MethodPost, environments, requestOf(p, 2, "a", string(manifests))).Expect(t, http.StatusAccepted).Decode(t, &second)
	awaitStatus(t, gateway, second.ID, preview.Ready)
	if ready := awaitStatus(t, gateway, first.ID, preview.Ready); len(ready.Objects) != 35 || ready.URL == nil {
		t.Errorf("it is ready with %d objects and the URL %v", len(ready.Objects), ready.URL)
	}
	pods := list[*corev1.Pod](t, p.Cluster, kubeclient.Pods, first.Namespace, "")
	if len(pods) != 12 {
		t.Errorf("there are %d pods", len(pods))
	}
	for _, pod := range pods {
		if !strings.Contains(gateway.Process.Output(), pod.Name) {
			t.Errorf("the gateway never checked pod %s", pod.Name)
		}
	}

	gateway.Call(t, http.MethodDelete, environments+"/"+first.ID, nil).Expect(t, http.StatusAccepted, `"deleting"`)
	awaitStatus(t, gateway, first.ID, preview.TornDown)
	left := list[*corev1.Namespace](t, p.Cluster, kubeclient.Namespaces, "", p.Module.Selector()+","+preview.Label)
	if len(left) != 1 || left[0].Name != second.Namespace {
		t.Errorf("%d namespaces are left", len(left))
	}
}
