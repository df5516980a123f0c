package kinds_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"

	"postern.dev/postern/internal/kube/kinds"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
)

func TestTheTableIsWhatARealApiserverServes(t *testing.T) {
	client := sandboxtest.Shared(t).Client
	discovery, err := client.Discover(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	release, err := client.Version(t.Context())
	if err != nil {
		t.Fatal(err)
	}

	var served []kinds.Kind
	for _, resource := range discovery.Resources {
		kind := kinds.Kind(resource.Resource)
		// Reviews and the like cannot be watched, since they are not stored. Other tests add CRDs to this cluster.
		if !slices.Contains(resource.Verbs, "watch") || !isOwnGroup(kind.Group) {
			continue
		}
		// The sandbox turns this version on for mutating admission policies. A cluster with default settings lacks it.
		if kind.Group == "admissionregistration.k8s.io" && kind.Version == "v1beta1" {
			continue
		}
		served = append(served, kind)

		if !slices.Contains(kinds.All(), kind) {
			t.Errorf("the table lacks %+v", kind)
		}
		if found, _ := kinds.Find(kind.Group, kind.Kind); resource.Preferred && found != kind {
			t.Errorf("the apiserver prefers %+v, and the table %+v", kind, found)
		}
	}
	for _, kind := range kinds.All() {
		// Mutating admission policies reach v1 in Kubernetes 1.36.
		tooNew := strings.HasPrefix(kind.Kind, "MutatingAdmissionPolicy") &&
			version.MustParse(release.GitVersion).LessThan(version.MajorMinor(1, 36))
		if !slices.Contains(served, kind) && !tooNew {
			t.Errorf("the apiserver does not serve %+v", kind)
		}
	}
}

func isOwnGroup(group string) bool {
	return kinds.IsBuiltinGroup(group) || strings.HasSuffix(group, ".k8s.io") && group != "gateway.networking.k8s.io"
}

func TestKubeclientsResourcesAreInTheTable(t *testing.T) {
	for _, resource := range []kubeclient.Resource{
		kubeclient.Namespaces, kubeclient.Pods, kubeclient.Services, kubeclient.ConfigMaps, kubeclient.Secrets,
		kubeclient.ServiceAccounts, kubeclient.Events, kubeclient.Deployments, kubeclient.Leases,
	} {
		if found, _ := kinds.Find(resource.Group, resource.Kind); kubeclient.Resource(found) != resource {
			t.Errorf("kubeclient has %+v, and the table %+v", resource, found)
		}
	}
}

func TestANameGivesOneKindInEachGroup(t *testing.T) {
	for name, want := range map[string][]kinds.Kind{
		"HorizontalPodAutoscaler": {{"autoscaling", "v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers", true}},
		"Event":                   {{"", "v1", "Event", "events", true}, {"events.k8s.io", "v1", "Event", "events", true}},
		"Widget":                  {},
	} {
		if diff := cmp.Diff(want, kinds.Named(name)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestAStageGoesByGroupAndARankByName(t *testing.T) {
	for name, want := range map[string]kinds.Stage{
		"Namespace":                   kinds.Definitions,
		"Secret":                      kinds.Foundations,
		"Service":                     kinds.Bindings,
		"Service.serving.knative.dev": kinds.Workloads,
		"Widget.example.com":          kinds.Workloads,
		"ValidatingWebhookConfiguration.admissionregistration.k8s.io": kinds.Webhooks,
	} {
		if got := kinds.StageOf(schema.ParseGroupKind(name)); got != want {
			t.Errorf("%s is in stage %d, want %d", name, got, want)
		}
	}

	ranks := []int{kinds.Rank("Secret"), kinds.Rank("CronJob"), kinds.Rank("Widget"), kinds.Rank("MutatingWebhookConfiguration")}
	if !slices.IsSorted(ranks) || len(slices.Compact(ranks)) != 4 {
		t.Errorf("the ranks %v do not rise", ranks)
	}
}

func TestACRDGivesItsKindInTheFirstServedVersion(t *testing.T) {
	type fields = map[string]any
	kind, served := kinds.FromCRD(fields{"spec": fields{
		"group": "example.com",
		"scope": "Cluster",
		"names": fields{"kind": "Mouse", "plural": "mice"},
		"versions": []any{
			fields{"name": "v1alpha1", "served": false}, fields{"name": "v1", "served": true}, fields{"name": "v2", "served": true},
		},
	}})

	want := kinds.Kind{Group: "example.com", Version: "v1", Kind: "Mouse", Plural: "mice"}
	if kind != want || !slices.Equal(served, []string{"v1", "v2"}) {
		t.Errorf("got %+v, served in %v", kind, served)
	}
}
