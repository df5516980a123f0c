package preview_test

import (
	"strings"
	"testing"
	"time"

	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/sandbox/node"
)

const statefulSets = "apps/v1/StatefulSet"

// migrating is a shop whose migration needs the database of the push before.
func migrating(sha, migration string) preview.Request {
	return push(1, sha, deployment("web", "web:"+sha, ""), shopIngress, otherWorkloads, helmHook(job("migrate", migration), "pre-upgrade"))
}

func (f *fixture) expectWeb(e preview.Environment, replicas, image string) {
	f.t.Helper()
	f.expectField(e.Namespace, deployments, "web", "spec.replicas", replicas)
	if containers := f.field(e.Namespace, deployments, "web", "spec.template.spec.containers"); !strings.Contains(containers, image+" ") {
		f.t.Fatalf("web does not run %s: %s", image, containers)
	}
}

func TestAPushWakesTheDatabaseBeforeItsMigration(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{}, withPage)
	e := f.await(f.provision(migrating("a", "migrate")).ID, preview.Ready)
	f.sleep(e.ID)
	f.tap.TakeWrites()

	f.expect(f.provision(migrating("b", node.Run.Image())), preview.Provisioning, "Job/migrate: waiting for the workloads to wake")
	f.expectJobsMade("")
	f.await(e.ID, preview.Provisioning, "Job/migrate: 0")
	f.expectField(e.Namespace, statefulSets, "database", "status.readyReplicas", "2")
	f.expectField(e.Namespace, "apps/v1/DaemonSet", "agent", "status.numberReady", "1")
	f.expectWeb(e, "1", "web:a")

	f.await(f.provision(migrating("c", "migrate")).ID, preview.Ready)
	f.expectWeb(e, "1", "web:c")
	f.expectField(e.Namespace, statefulSets, "database", "spec.persistentVolumeClaimRetentionPolicy.whenScaled", "Delete")
	f.expectField(e.Namespace, "batch/v1/CronJob", "report", "spec.suspend", "false")
	f.expectBackend(e, "web")
}

func TestSleepLetsNoVersionPastAFailedMigration(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	e := f.await(f.provision(migrating("a", "migrate")).ID, preview.Ready)
	f.await(f.provision(migrating("b", node.Crash.Image())).ID, preview.Failed, "Job/migrate")
	f.sleep(e.ID)
	f.expectWeb(e, "0", "web:a")
	f.expect(f.wake(e.ID), preview.Failed, "Job/migrate")
	f.expectWeb(e, "1", "web:a")
}

func TestAHookWaitsOnlySoLongForWorkloadsThatNeverWake(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	request := func(sha, image string) preview.Request {
		return push(1, sha, deployment("web", image, ""), helmHook(job("migrate", "migrate"), "pre-upgrade"))
	}
	e := f.provision(request("a", node.Unready.Image()))
	f.sleep(e.ID)
	f.expect(f.provision(request("b", "web")), preview.Provisioning, "waiting for the workloads to wake")
	f.advanceClock(4 * time.Minute)
	f.await(e.ID, preview.Ready)
}

func TestSleepLeavesAloneTheHooksThatNoWakeWouldStart(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	request := func(sha string) preview.Request {
		return push(1, sha, deployment("database", "database", "helm.sh/hook: pre-install"),
			deployment("cache", "cache", `helm.sh/hook: "pre-install,pre-upgrade"`), helmHook(pod("seed", node.Run.Image()), "post-install"))
	}
	e := f.provision(request("a"))
	f.await(e.ID, preview.Provisioning, "Pod/seed: it has not run to its end")

	f.expect(f.sleep(e.ID), preview.Asleep, "left as they are: Deployment/database")
	f.expectField(e.Namespace, deployments, "cache", "spec.replicas", "0")
	f.expectField(e.Namespace, "v1/Pod", "seed", "metadata.name", "seed")
	f.expectField(e.Namespace, "v1/Pod", "seed", "metadata.deletionTimestamp", "")

	f.provision(request("b"))
	f.expectField(e.Namespace, deployments, "cache", "spec.replicas", "1")
	f.expectField(e.Namespace, deployments, "database", "spec.replicas", "1")
}
