package plan_test

import (
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/tests/harness"
)

func TestPublicApplicationsArePlannedOrRefusedWithTheCause(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	for path, objects := range map[string]int{
		"microservices-demo/release/kubernetes-manifests.yaml": 35,
		"microservices-demo/kustomize":                         35,
		"podinfo/kustomize":                                    3,
		"podinfo/deploy/webapp":                                10,
		"podinfo-database":                                     8,
		"voting-app/k8s-specifications":                        9,
		"guestbook/web/guestbook/all-in-one":                   6,
		"kapp-jobs/examples/jobs/successful-job.yml":           1,
		"istio-addons/samples/addons/grafana.yaml":             6,
	} {
		var planned printed
		p.Run(t, "plan", "-f", sandboxtest.SharedFile(t, "manifests", path), "-o", "json").Expect(t, 0).Decode(t, &planned)
		if got := len(planned.Declarations) - 1; got != objects {
			t.Errorf("%s: %d objects, want %d", path, got, objects)
		}
		for _, declaration := range planned.Declarations[1:] {
			if declaration.Object().GetNamespace() != planned.Namespace {
				t.Errorf("%s: %s is outside the namespace", path, declaration.ID)
			}
		}
	}
	for _, test := range []struct {
		path  string
		code  int
		cause string
	}{
		{"istio-addons", 1, "ClusterRole/prometheus: the kind ClusterRole.rbac.authorization.k8s.io is cluster-scoped"},
		{"microservices-demo/release/istio-manifests.yaml", 1,
			"the kind VirtualService.networking.istio.io is not in the blueprint's allowedKinds"},
		{"gateway-api", 1, "the kind CustomResourceDefinition.apiextensions.k8s.io is cluster-scoped"},
		{"kapp-jobs/examples/jobs", 2, "cron-job.yml:1: CronJob/cron-job: Kubernetes has no kind CronJob in batch/v1beta1"},
		{"kro-examples", 1, "the kind ResourceGraphDefinition.kro.run is cluster-scoped"},
		{"github-webhook-payloads", 2, "payload.json:1: the object has no apiVersion"},
	} {
		p.Run(t, "plan", "-f", sandboxtest.SharedFile(t, "manifests", test.path)).Expect(t, test.code, test.cause)
	}
}

// configMaps reads a stream with kubectl's parser, not Postern's.
func configMaps(t *testing.T, stream string) map[string]map[string]string {
	t.Helper()
	found := map[string]map[string]string{}
	for text := range strings.SplitSeq(stream, "\n---\n") {
		var object corev1.ConfigMap
		if err := yaml.Unmarshal([]byte(text+"\n"), &object); err != nil {
			t.Fatal(err)
		}
		if object.Kind == "ConfigMap" {
			found[object.Name] = object.Data
		}
	}
	return found
}

func TestDashboardsComeThroughByteForByte(t *testing.T) {
	t.Parallel()
	file := sandboxtest.SharedFile(t, "manifests", "istio-addons/samples/addons/grafana.yaml")
	written, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	want := configMaps(t, string(written))
	if len(want) != 3 {
		t.Fatalf("the file has %d ConfigMaps, not 3", len(want))
	}
	planned := harness.New(t).Run(t, "plan", "-f", file, "--repo", "acme/mesh", "--pr", "1", "-o", "yaml").Expect(t, 0)
	if diff := cmp.Diff(want, configMaps(t, planned.Stdout)); diff != "" {
		t.Errorf("%.2000s", diff)
	}
}

func TestNestedKroDefinitionsAreOrdered(t *testing.T) {
	t.Parallel()
	tenants := sandboxtest.SharedFile(t, "manifests", "kro-examples/examples/kubernetes/saas-multi-tenant")
	var planned printed
	harness.New(t).Run(t, "plan", "-f", tenants+"/tenant-instance.yaml", "-o", "json", "--shared", tenants+"/tenant-rgd.yaml",
		"--shared", tenants+"/tenant-application-rgd.yaml", "--shared", tenants+"/tenant-environment-rgd.yaml").Expect(t, 0).Decode(t, &planned)
	var order []string
	for _, declaration := range planned.Declarations {
		order = append(order, declaration.Object().GetName())
	}
	want := []string{"tenantenvironment.kro.run", "tenantapplication.kro.run", "tenant.kro.run", planned.Namespace, "tenant001"}
	if diff := cmp.Diff(want, order); diff != "" || planned.object(t, "Tenant/tenant001").GetNamespace() != planned.Namespace {
		t.Errorf("the order is wrong, or the instance is outside the namespace:\n%s", diff)
	}
}
