package preview_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/sandbox/apiproxy"
	"postern.dev/postern/internal/sandbox/node"
)

// jobsMade lists the Jobs that have been written since the tap was last read.
func (f *fixture) jobsMade() string {
	var names []string
	for _, call := range f.tap.TakeWrites() {
		if strings.Contains(call.Path, "/jobs") && call.Name != "" {
			names = append(names, call.Name)
		}
	}
	return strings.Join(names, " ")
}

func (f *fixture) expectJobsMade(want string) {
	f.t.Helper()
	if got := f.jobsMade(); got != want {
		f.t.Fatalf("the Jobs %q ran, want %q", got, want)
	}
}

func TestAPlainJobRunsOnceOrAtEveryPush(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	request := func(sha, seedImage string) preview.Request {
		return push(1, sha, annotated(job("seed", seedImage), "postern.dev/run: once, postern.dev/depends-on: Job/reload"),
			annotated(job("reload", "shop"), "postern.dev/run: every-push"))
	}
	e := f.await(f.provision(request("a", "shop:sandbox-crash")).ID, preview.Failed, "Job/seed")
	f.expectJobsMade("reload seed")
	f.await(f.provision(request("b", "shop:b")).ID, preview.Ready)
	f.expectJobsMade("reload seed")

	f.remove(e.Namespace, jobs, "seed")
	f.tick()
	f.expect(f.provision(request("b", "shop:b")), preview.Ready)
	f.expectJobsMade("")
	f.await(f.provision(request("c", "shop:c")).ID, preview.Ready)
	f.expectJobsMade("reload")
}

func TestAnUnchangedWaveLetsNothingPastAHook(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	request := func(sha, image string) preview.Request {
		return push(1, sha, annotated(pod("migrate", image), "argocd.argoproj.io/hook: PreSync"), configMap("same", "1"),
			annotated(configMap("late", sha), `argocd.argoproj.io/sync-wave: "1"`))
	}
	e := f.await(f.provision(request("a", "shop:sandbox-succeed")).ID, preview.Ready)
	f.await(f.provision(request("b", "shop:sandbox-run")).ID, preview.Provisioning, "Pod/migrate: it has not run to its end")
	f.expectField(e.Namespace, configMaps, "late", "data.value", "a")

	f.cluster.Play(t, e.Namespace, node.Succeed)
	f.await(e.ID, preview.Ready)
	f.expectField(e.Namespace, configMaps, "late", "data.value", "b")
}

func TestAPostInstallHookDoesNotWaitForWhatNeedsIt(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	web := strings.Replace(deployment("web", "shop", ""), "containers:", "serviceAccountName: probe\n      containers:", 1)
	f.await(f.provision(push(1, "a", web, helmHook(account("probe"), "post-install"))).ID, preview.Ready)
}

func TestAnInstallThatFailedIsFinishedByTheNextPush(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	request := func(sha, image string) preview.Request {
		return push(1, sha, configMap("settings", "1"), helmHook(job("create", "shop"), "pre-install"),
			helmHook(job("migrate", image), "post-install,pre-upgrade"), helmHook(job("seed", "shop"), "post-install"))
	}
	f.await(f.provision(request("a", "shop:sandbox-crash")).ID, preview.Failed, "Job/migrate")
	f.expectJobsMade("create migrate")
	f.await(f.provision(request("b", "shop")).ID, preview.Ready)
	f.expectJobsMade("migrate seed")
	f.await(f.provision(request("c", "shop")).ID, preview.Ready)
	f.expectJobsMade("migrate")
	f.expect(f.provision(request("c", "shop")), preview.Ready)
	f.expectJobsMade("")
}

func TestNoFinishedHookRunsAgainWhenItsRecordIsNotSaved(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	// Two of three saves are lost, as if the process had died just before it.
	var saves atomic.Int64
	f.tap.SetHook(func(call apiproxy.Call, deliver func() int) bool {
		if call.Method == http.MethodPut && strings.Contains(call.Path, "/secrets/environment.") && saves.Add(1)%3 != 0 {
			return false
		}
		deliver()
		return true
	})
	request := push(1, "a", configMap("settings", "1"),
		helmHook(job("a", "shop"), "pre-install,post-install", "0", "hook-succeeded"), helmHook(job("b", "shop"), "post-install"))
	_, _ = f.Provision(t.Context(), request) // it fails or not, as the saves fall
	e := f.await(strings.TrimPrefix(f.stored("environment.")[0], "environment."), preview.Ready)
	f.expectJobsMade("a a b")
	if f.get(e.Namespace, jobs, "a") != nil {
		t.Error("the hook was not deleted")
	}
}

func TestNothingIsPrunedUntilThePreUpgradeHooksHaveSucceeded(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	migrate := func(image string) string { return helmHook(job("migrate", image), "pre-upgrade") }
	e := f.await(f.provision(push(1, "a", migrate("shop"), configMap("same", "1"), configMap("old", "1"))).ID, preview.Ready)
	f.await(f.provision(push(1, "b", migrate("shop:sandbox-crash"), configMap("same", "1"))).ID, preview.Failed, "Job/migrate")
	f.expectField(e.Namespace, configMaps, "old", "data.value", "1")
	f.await(f.provision(push(1, "c", migrate("shop"), configMap("same", "1"))).ID, preview.Ready)
	f.expectField(e.Namespace, configMaps, "old", "data.value", "")
}

func TestCommandsKeepTheWarningsAndOnlyAResetSeedsAgain(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	request := push(1, "a", configMap("settings", "1"), helmHook(job("seed", "shop"), "post-install"), helmHook(pod("test", "shop"), "test"))
	e := f.await(f.provision(request).ID, preview.Ready)
	f.expectJobsMade("seed")
	for _, step := range []struct {
		action preview.Action
		jobs   string
	}{{preview.ActionRedeploy, ""}, {preview.ActionReset, "seed"}} {
		must.Get(f.Run(t.Context(), e.ID, preview.Command{Action: step.action}))(t)
		if warnings := f.await(e.ID, preview.Ready).Warnings; len(warnings) != 1 {
			t.Errorf("after a %s the warnings are %q", step.action, warnings)
		}
		f.expectJobsMade(step.jobs)
	}
}
