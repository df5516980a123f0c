package preview_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/preview/source"
	"postern.dev/postern/internal/sandbox/sandboxtest"
)

func TestTeardownGoesInReverseAndTheRecordGoesAWeekLater(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	web := deployment("web", "nginx", "postern.dev/depends-on: Job/migrate")
	e := f.provision(push(1, "a", configMap("settings", "1"), job("migrate", "app:1"), web))
	f.await(e.ID, preview.Ready)
	f.tap.Take()
	f.expect(f.teardown(e.ID), preview.Deleting, e.Namespace)
	writes := f.tap.TakeWrites()
	got := strings.Join(inNamespace(writes, e.Namespace), ", ")
	if got != "DELETE deployments/web, DELETE jobs/migrate, DELETE configmaps/settings" ||
		!strings.HasSuffix(writes[len(writes)-1].Path, "/namespaces/"+e.Namespace) {
		t.Errorf("teardown wrote %v", writes)
	}
	sandboxtest.Eventually(t, func() error { return differs(f.status(e.ID), preview.TornDown) })
	if f.get("", namespaces, e.Namespace) != nil || len(f.stored("plan.")) > 0 {
		t.Error("it is torn down, but its namespace or its plan is still there")
	}
	f.expect(f.teardown(e.ID), preview.TornDown)

	f.advanceClock(preview.Retention - time.Hour)
	f.tick()
	f.expect(f.status(e.ID), preview.TornDown)
	f.advanceClock(time.Hour)
	if actions := f.tick(); actions != e.ID+": forgotten" || len(f.stored("")) > 0 {
		t.Errorf("tick did %q and left %v", actions, f.stored(""))
	}
}

func TestExpiryIsRenewedExtendedAndEnforced(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{TTL: metav1.Duration{Duration: time.Hour}, MaxTTL: metav1.Duration{Duration: 10 * time.Hour}})
	expectLeft := func(e preview.Environment, want time.Duration) {
		t.Helper()
		if left := e.ExpiresAt.Sub(f.options.Now()); left > want || left < want-5*time.Minute {
			t.Fatalf("it has %s left, want %s", left, want)
		}
	}
	e := f.provision(push(1, "a", configMap("settings", "1")))
	f.advanceClock(50 * time.Minute)
	expectLeft(f.provision(push(1, "b", configMap("settings", "1"))), time.Hour)
	expectLeft(must.Get(f.Extend(t.Context(), e.ID, 5*time.Hour))(t), 5*time.Hour)
	expectLeft(f.provision(push(1, "c", configMap("settings", "1"))), 5*time.Hour)
	_, err := f.Extend(t.Context(), e.ID, 11*time.Hour)
	expectFault(t, err, fault.Invalid, "ttl")
	shorter := push(1, "c", configMap("settings", "1"))
	shorter.TTL = "2h"
	expectLeft(f.provision(shorter), 2*time.Hour)

	f.advanceClock(time.Hour)
	f.tick()
	f.expect(f.status(e.ID), preview.Ready)
	f.advanceClock(time.Hour)
	actions := f.tick()
	if actions != e.ID+": expired" || !f.status(e.ID).Expired || f.get("", namespaces, e.Namespace).GetDeletionTimestamp() == nil {
		t.Errorf("tick did %q", actions)
	}
	_, err = f.Extend(t.Context(), e.ID, 0)
	expectFault(t, err, fault.Conflict, "torn down")
}

func TestFinalizersAreWaitedForAndNeverStripped(t *testing.T) {
	f := newStackFixture(t)
	e, widgets := f.ready(1, widget(f.group, "ours"), configMap("needed", "by its controller")), f.group+"/v1/Widget"
	const hold, release = `{"metadata": {"finalizers": ["example.com/hold"]}}`, `{"metadata": {"finalizers": null}}`
	f.create(e.Namespace, configMap("theirs", "1"))
	f.patch(e.Namespace, widgets, "ours", hold)
	f.patch(e.Namespace, configMaps, "theirs", hold)

	f.expect(f.teardown(e.ID), preview.Deleting, "Widget/ours", "example.com/hold")
	f.tick()
	f.expect(f.status(e.ID), preview.Deleting, "Widget/ours", "example.com/hold")
	f.expectField("", namespaces, e.Namespace, "status.phase", "Active")
	f.expectField(e.Namespace, configMaps, "needed", "data.value", "by its controller")

	f.patch(e.Namespace, widgets, "ours", release)
	f.await(e.ID, preview.Deleting, "NamespaceFinalizersRemaining", "example.com/hold")
	f.tick()
	f.expectField(e.Namespace, configMaps, "theirs", "metadata.finalizers", "[example.com/hold]")
	f.patch(e.Namespace, configMaps, "theirs", release)
}

func TestAReopenWaitsForTheOldNamespaceAndStartsAfresh(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	request := push(1, "a", configMap("settings", "1"))
	e := f.provision(request)
	f.create(e.Namespace, configMap("leftover", "1"))
	f.teardown(e.ID)
	f.expect(f.provision(request), preview.Provisioning, "waiting for namespace")
	f.await(e.ID, preview.Ready)
	f.expectField(e.Namespace, configMaps, "leftover", "data.value", "")
}

func TestTickRemovesOnlyWhatPosternOwnsAndNoRecordAccountsFor(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	kept, orphan := f.provision(push(1, "a", configMap("settings", "1"))), f.provision(push(2, "a", configMap("settings", "1")))
	ofAnotherModule := f.cluster.Namespace(t, map[string]string{preview.Label: orphan.ID, "postern.dev/module": sandboxtest.Unique("other")})
	notAnEnvironment := f.cluster.Namespace(t, f.module.Labels())
	f.remove(f.module.SystemNamespace(), secrets, "environment."+orphan.ID)

	actions := f.tick()
	if actions != fmt.Sprintf("%s: removed orphaned namespace %s", orphan.ID, orphan.Namespace) || len(f.stored("plan.")) != 2 {
		t.Errorf("tick did %q and left the plans %v", actions, f.stored("plan."))
	}
	f.advanceClock(time.Hour)
	f.tick()
	if len(f.stored("plan.")) != 1 {
		t.Errorf("an hour later the plans are %v", f.stored("plan."))
	}
	for _, name := range []string{kept.Namespace, ofAnotherModule, notAnEnvironment} {
		f.expectField("", namespaces, name, "status.phase", "Active")
	}
	f.remove(kept.Namespace, configMaps, "settings")
	f.tick()
	f.expect(f.status(kept.ID), preview.Ready)
}

func TestATeardownStopsAFirstProvisionThatIsBeingPlanned(t *testing.T) {
	tree := must.Get(source.FromArchive(t.Context(), archiveOf(t, "app.yaml", configMap("settings", "1"))))(t)
	duringFetch := func() {}
	f := newFixture(t, blueprint.Blueprint{}, func(o *preview.Options) {
		o.Blueprints["shop"] = blueprint.Blueprint{Forge: "github", Repo: "acme/shop", Namespace: o.Blueprints[""].Namespace}
		o.Fetcher = fetcher(func(blueprint.Request) (preview.Checkout, error) {
			duringFetch()
			return preview.Checkout{Tree: tree}, nil
		})
	})
	request := preview.Request{Blueprint: "shop", PR: 1}
	id := blueprint.Request{Blueprint: "shop", Repo: "acme/shop", PR: 1}.ID()

	duringFetch = func() { f.teardown(id) }
	for range 2 { // The second time, an earlier teardown has been noted already.
		f.refuses(request, fault.Conflict, "was torn down while this push was being planned")
	}
	if records := f.stored("environment."); len(records) > 0 {
		t.Errorf("the provision left %v", records)
	}

	duringFetch = func() {}
	f.expect(f.provision(request), preview.Ready)
	f.advanceClock(2 * time.Hour)
	f.tick()
	if notes := f.stored("teardown."); len(notes) > 0 {
		t.Errorf("two hours later there is still %v", notes)
	}
}

func TestAnObjectThatNoClusterWouldStoreIsRefusedWhilePlanning(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	f.refuses(push(1, "a", configMap("settings", strings.Repeat("x", 3<<20))), fault.TooLarge, "ConfigMap/settings", "larger than the 3 MiB")
}
