package plan_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/plan"
)

func named(apiVersion, kind, name, dependsOn string) plan.Object {
	metadata := map[string]any{"name": name, "annotations": map[string]any{plan.DependsOnAnnotation: dependsOn}}
	return plan.Object{Content: map[string]any{"apiVersion": apiVersion, "kind": kind, "metadata": metadata}}
}

func offer(id string) string { return "; to deploy without it, add " + id + " to the blueprint's drop" }

func TestDropRemovesObjectsAndSaysSo(t *testing.T) {
	planned := must.Get(plan.New([]plan.Object{
		named("rbac.authorization.k8s.io/v1", "ClusterRole", "reader", ""), named("networking.k8s.io/v1", "NetworkPolicy", "open", ""),
		named("v1", "ConfigMap", "seed-1", ""), named("v1", "ConfigMap", "settings", "ConfigMap/seed-1"),
	}, plan.Options{
		Namespace: "pr-1", Drop: []string{"ClusterRole", "ConfigMap/seed-*", "ResourceQuota"},
		Extra: []plan.Object{named("v1", "ResourceQuota", "postern", ""), named("networking.k8s.io/v1", "NetworkPolicy", "postern", "")},
	}))(t)

	got := map[string]string{}
	for _, declaration := range planned.Objects {
		got[declaration.ID] = strings.Join(declaration.DependsOn, " ")
	}
	for _, change := range planned.Changes {
		got[change.Object] = change.Message
	}
	want := map[string]string{
		"ConfigMap/settings": "", "ResourceQuota/postern": "", "NetworkPolicy/postern": "",
		"ClusterRole/reader": "dropped: the blueprint's drop names it",
		"ConfigMap/seed-1":   "dropped: the blueprint's drop names it",
		"NetworkPolicy/open": "dropped: NetworkPolicy is not in the blueprint's allowedKinds",
		"ResourceQuota":      "drop[2] matches no object",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAnAllowedNetworkPolicyStays(t *testing.T) {
	objects := []plan.Object{named("networking.k8s.io/v1", "NetworkPolicy", "open", "")}
	planned := must.Get(plan.New(objects, plan.Options{Namespace: "pr-1", AllowedKinds: []string{"NetworkPolicy"}}))(t)
	if len(planned.Objects) != 1 {
		t.Errorf("got %v", planned.Objects)
	}
}

func TestEachRefusalOfAKindOffersDrop(t *testing.T) {
	for kind, apiVersion := range map[string]string{"ClusterRole": "rbac.authorization.k8s.io/v1", "LimitRange": "v1", "Absent": "v1"} {
		_, err := plan.New([]plan.Object{named(apiVersion, kind, "a", "")}, plan.Options{Namespace: "pr-1"})
		if err == nil || !strings.HasSuffix(err.Error(), offer(kind+"/a")) {
			t.Errorf("%s: got %v", kind, err)
		}
	}
}
