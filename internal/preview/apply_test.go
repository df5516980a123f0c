package preview_test

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/sandbox/apiproxy"
	"postern.dev/postern/internal/sandbox/node"
	"postern.dev/postern/internal/sandbox/sandboxtest"
)

// inNamespace picks the calls on objects of a namespace.
func inNamespace(calls []apiproxy.Call, namespace string) (picked []string) {
	for _, call := range calls {
		if _, object, found := strings.Cut(call.Path, "/namespaces/"+namespace+"/"); found {
			picked = append(picked, call.Method+" "+object)
		}
	}
	return picked
}

func TestOnlyWhatChangedIsWritten(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	steady := []string{deployment("web", "nginx", ""), job("migrate", "app:1"), secret("login", "hunter2"), configMap("other", "1")}
	e := f.provision(push(1, "a", append(steady, configMap("settings", "1"))...))
	f.await(e.ID, preview.Ready)

	f.tap.Take()
	f.expect(f.provision(push(1, "a", append(steady, configMap("settings", "1"))...)), preview.Ready)
	if calls := inNamespace(f.tap.Take(), e.Namespace); len(calls) != 4 || strings.Count(strings.Join(calls, " "), "GET") != 4 {
		t.Errorf("the same push made the calls %v, want one list for each of four kinds", calls)
	}
	f.expect(f.provision(push(1, "b", append(steady, configMap("settings", "2"))...)), preview.Ready)
	if writes := inNamespace(f.tap.TakeWrites(), e.Namespace); strings.Join(writes, ",") != "PATCH configmaps/settings" {
		t.Errorf("a push that changes one object wrote %v", writes)
	}
	if actions := f.tick(); actions != "" {
		t.Errorf("tick did this with nothing to do: %s", actions)
	}
	f.status(e.ID)
	f.expectNoWrites()
	if plans := f.stored("plan."); len(plans) != 1 {
		t.Errorf("the plans are %v, want only the newest", plans)
	}
}

func TestTickRepairsDriftAndLeavesAdditions(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{NamespaceLabels: map[string]string{"tier": "preview"}})
	e := f.provision(push(1, "a", configMap("edited", "1"), configMap("emptied", "1"), configMap("deleted", "1"),
		configMap("unlabelled", "1"), configMap("added", "1"), secret("login", "one"), deployment("web", "nginx", "")))
	ns := e.Namespace
	f.patch(ns, configMaps, "edited", `{"data": {"value": "drift"}}`)
	f.patch(ns, configMaps, "emptied", `{"data": null}`)
	f.patch(ns, configMaps, "unlabelled", `{"metadata": {"labels": null}}`)
	f.patch(ns, configMaps, "added", `{"data": {"extra": "kept"}}`)
	f.patch(ns, secrets, "login", `{"data": {"password": "dHdv"}}`)
	f.patch(ns, deployments, "web", `{"spec": {"replicas": 0}}`)
	f.patch("", namespaces, ns, `{"metadata": {"labels": {"tier": null}}}`)
	f.remove(ns, configMaps, "deleted")
	f.expect(f.status(e.ID), preview.Failed, "ConfigMap/deleted", "deleted by someone else")

	if actions := f.tick(); actions != e.ID+": repaired" {
		t.Errorf("tick did %q", actions)
	}
	for _, name := range []string{"edited", "emptied", "deleted"} {
		f.expectField(ns, configMaps, name, "data.value", "1")
	}
	f.expectField(ns, configMaps, "added", "data.extra", "kept")
	f.expectField(ns, secrets, "login", "data.password", "b25l")
	f.expectField(ns, deployments, "web", "spec.replicas", "1")
	f.expectField("", namespaces, ns, "metadata.labels.tier", "preview")
	if id := f.get(ns, configMaps, "unlabelled").GetLabels()[preview.Label]; id != e.ID {
		t.Errorf("the label is %q", id)
	}
}

func TestWhatLeavesTheBlueprintLeavesTheNamespace(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{
		NamespaceLabels: map[string]string{"tier": "preview", "team": "shop"}, Annotations: map[string]string{"note": "old"},
	})
	request := push(1, "a", configMap("settings", "1"))
	e := f.provision(request)
	f.patch("", namespaces, e.Namespace, `{"metadata": {"labels": {"theirs": "kept"}}}`)

	f.options.Blueprints[""] = blueprint.Blueprint{NamespaceLabels: map[string]string{"team": "shop"}}
	f.expect(f.provision(request), preview.Ready)
	for path, want := range map[string]string{"labels.tier": "", "labels.team": "shop", "labels.theirs": "kept", "annotations.note": ""} {
		f.expectField("", namespaces, e.Namespace, "metadata."+path, want)
	}
	if actions := f.tick(); actions != "" {
		t.Errorf("tick then did %q", actions)
	}
}

func TestAJobGatesADeploymentAndThePruning(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	e := f.provision(push(1, "a", configMap("old", "1")))
	gated := deployment("web", "nginx", "postern.dev/depends-on: Job/migrate")
	f.provision(push(1, "b", job("migrate", node.Pending.Image()), gated))
	waiting := f.await(e.ID, preview.Provisioning, "Job/migrate: ")
	web := waiting.Objects[len(waiting.Objects)-1]
	if web.Reason != "waiting for Job/migrate" || f.get(e.Namespace, deployments, "web") != nil {
		t.Fatalf("the Deployment did not wait: %+v", web)
	}
	f.expectField(e.Namespace, configMaps, "old", "data.value", "1")

	f.cluster.Play(t, e.Namespace, node.Healthy)
	sandboxtest.Eventually(t, func() error {
		f.tick()
		return differs(f.status(e.ID), preview.Ready)
	})
	f.expectField(e.Namespace, configMaps, "old", "data.value", "")
}

func TestAJobRunsAgainOnlyWhenItShould(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	e := f.provision(push(1, "a", job("migrate", "app:1")))
	last := types.UID("")
	step := func(request preview.Request, outcome preview.Status, again bool) {
		t.Helper()
		f.provision(request)
		f.await(e.ID, outcome)
		f.tick()
		uid := f.get(e.Namespace, jobs, "migrate").GetUID()
		if (uid != last) != again {
			t.Fatalf("at %s the Job ran again: %t, want %t", request.SHA, uid != last, again)
		}
		last = uid
	}
	step(push(1, "a", job("migrate", "app:1")), preview.Ready, true)
	step(push(1, "b", strings.Replace(job("migrate", "app:1"), "{name: migrate}", "{name: migrate, labels: {a: b}}", 1)), preview.Ready, false)
	step(push(1, "c", job("migrate", node.Crash.Image())), preview.Failed, true)
	step(push(1, "c", job("migrate", node.Crash.Image())), preview.Failed, false)
	f.cluster.Play(t, e.Namespace, node.Healthy)
	step(push(1, "d", job("migrate", node.Crash.Image())), preview.Ready, true)
}

func TestDataIsNeverReplacedUnasked(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	statefulSet := func(size string) string {
		return strings.Replace(deployment("db", "postgres", ""), "Deployment", "StatefulSet", 1) +
			"\n  volumeClaimTemplates: [{metadata: {name: data}, spec: " +
			"{accessModes: [ReadWriteOnce], resources: {requests: {storage: " + size + "}}}}]"
	}
	e := f.provision(push(1, "a", claim("files", "first", ""), statefulSet("1Gi"), deployment("web", "nginx", "")))
	files, web := f.get(e.Namespace, claims, "files").GetUID(), f.get(e.Namespace, deployments, "web").GetUID()

	f.expect(f.provision(push(1, "b", claim("files", "second", ""))), preview.Failed,
		"PersistentVolumeClaim/files", "could lose data", "postern.dev/replace")
	f.expect(f.provision(push(1, "c", claim("files", "first", ""), statefulSet("2Gi"))), preview.Failed, "StatefulSet/db", "could lose data")
	invalid := strings.Replace(deployment("web", "nginx", ""), "matchLabels: {app: web}", "matchLabels: {app: other}", 1)
	f.expect(f.provision(push(1, "d", claim("files", "first", ""), invalid)), preview.Failed, "Deployment/web", "does not match")
	f.tick()
	if f.get(e.Namespace, claims, "files").GetUID() != files || f.get(e.Namespace, deployments, "web").GetUID() != web {
		t.Fatal("a refused change deleted its object")
	}

	newSelector := strings.ReplaceAll(deployment("web", "nginx", ""), "{app: web}", "{app: other}")
	f.provision(push(1, "e", claim("files", "second", `postern.dev/replace: "true"`), newSelector))
	f.await(e.ID, preview.Ready)
	f.expectField(e.Namespace, claims, "files", "spec.storageClassName", "second")
	f.expectField(e.Namespace, deployments, "web", "spec.selector.matchLabels.app", "other")
}

func TestAnAutoscalersChoiceStays(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	const autoscaler = `{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web},
	  spec: {minReplicas: 3, maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}`
	e := f.provision(push(1, "a", deployment("web", "nginx:1", ""), autoscaler))
	scale := f.objects(e.Namespace, deployments).Sub("scale")
	must.Get(scale.Patch(t.Context(), "web", types.MergePatchType, []byte(`{"spec": {"replicas": 3}}`)))(t)
	f.provision(push(1, "b", deployment("web", "nginx:2", ""), autoscaler))
	f.tick()
	f.expectField(e.Namespace, deployments, "web", "spec.replicas", "3")
	f.await(e.ID, preview.Ready)
}

func TestAClaimThatBindsOnFirstUseDoesNotBlockItsPod(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	user := deployment("web", "nginx", "") + "\n      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]"
	e := f.provision(push(1, "a", claim("data", node.LateBindingClass, ""), user))
	sandboxtest.Eventually(t, func() error { return differs(f.status(e.ID), preview.Ready) })
}

func TestACustomResourceFollowsItsCRD(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{AllowedKinds: []string{"CustomResourceDefinition", "Widget"}})
	group := string(f.module) + ".example.com"
	f.removeAfter(crds, "widgets."+group)
	e := f.provision(push(1, "a", widget(group, "one"), widgetCRD(group)))
	f.await(e.ID, preview.Ready)
	f.expectField(e.Namespace, group+"/v1/Widget", "one", "spec.size", "8611686018427387904")

	other := f.expect(f.provision(push(2, "a", widgetCRD(group))), preview.Failed, "belongs to someone else")
	f.teardown(other.ID)
	f.expect(f.status(e.ID), preview.Ready)

	f.teardown(e.ID)
	f.await(e.ID, preview.TornDown)
	if f.get("", crds, "widgets."+group) != nil {
		t.Error("the CRD outlived its environment")
	}
}
