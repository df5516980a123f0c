package compatibility_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/preview/forge/forgetest"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
)

func TestFormat1(t *testing.T) {
	t.Parallel()
	module := build(t, must.Get(filepath.Abs("testdata/module/main.go"))(t))

	t.Run("is still written", func(t *testing.T) {
		w := newWorld(t, module)
		w.fill(t)
		written := w.snapshot(t)
		if recording() {
			w.record(t, written)
		}
		written.format().expectAll(t, releasedSnapshot(t).migrated().format().sorted())
	})

	t.Run("is opened after an upgrade", func(t *testing.T) {
		u := upgrade{world: newWorld(t, module), released: releasedSnapshot(t)}
		u.restore(t, u.released)
		u.pull.Say(forgetest.Postern, readReleased(t, "comment.md"))

		// Each step goes on from where the one before left the cluster.
		t.Run("items", u.readItems)
		t.Run("environments and stacks", u.reportAsBefore)
		t.Run("a lock, a sweep time, schedules and a teardown", u.tick)
		t.Run("a pull request", u.followPullRequest)
		t.Run("a plan", u.repairFromPlan)
		t.Run("an environment's record", u.extendAndPush)
		t.Run("a singleton", u.updateSingleton)
		t.Run("a run", u.releaseRun)
		t.Run("an install", u.reinstall)
		t.Run("a decision log", u.replay)
	})
}

// record keeps the cluster, and what Postern has written elsewhere or says of it.
func (w world) record(t *testing.T, written snapshot) {
	t.Helper()
	written.save(t)
	writeReleased(t, "comment.md", w.pull.Comments(forgetest.Postern)[0].Body)
	writeReleased(t, "decisions.jsonl", w.readFile(t, "log.jsonl"))
	writeReleased(t, "export.json", w.run(t, "store export"))
	writeReleased(t, "environments.json", w.run(t, "status -o json"))
	writeReleased(t, "stacks.json", w.run(t, "stacks -o json"))
}

// An upgrade is today's Postern in a cluster that holds what the first release stored.
type upgrade struct {
	world
	released snapshot
}

// The environments that fill makes.
const (
	demoID = "main-560722"
	pullID = "shop-12-5aaf76"
)

// keeps reports each value of one JSON text that another lacks, but for the paths that hold one of the changing words.
func keeps(before, after []byte, changing ...string) error {
	was, is := leaves(before), leaves(after)
	if len(was) == 0 {
		return fmt.Errorf("nothing to compare in %q", before)
	}
	var lost []error
	for _, path := range slices.Sorted(maps.Keys(was)) {
		mayChange := slices.ContainsFunc(changing, func(word string) bool { return strings.Contains(path, word) })
		if is[path] != was[path] && !mayChange {
			lost = append(lost, fmt.Errorf("%s was %s, and is %q", path, was[path], is[path]))
		}
	}
	return errors.Join(lost...)
}

// secretsOf lists the records of one kind.
func (u upgrade) secretsOf(t *testing.T, kind string) []*corev1.Secret {
	t.Helper()
	return must.Get(u.secrets().Collect(t.Context(), kubeclient.ListOptions{LabelSelector: "postern.dev/record=" + kind}))(t)
}

// expectRewrittenWhole checks that today's Postern has written a record, and lost nothing of it.
func (u upgrade) expectRewrittenWhole(t *testing.T, name string, changing ...string) {
	t.Helper()
	before := values(u.released["Secret postern-system/"+name])["record.json"]
	after := must.Get(u.secrets().Get(t.Context(), name))(t).Data["record.json"]
	if bytes.Equal(before, after) {
		t.Errorf("%s was not written", name)
	}
	must.Succeed(t, keeps(before, after, changing...))
}

func (u upgrade) readItems(t *testing.T) {
	export := readReleased(t, "export.json")
	must.Succeed(t, keeps([]byte(export), []byte(u.run(t, "store export"))))

	u.run(t, "store delete reports plain")
	u.postern.WriteFile(t, "export.json", export)
	u.run(t, "store import export.json")
	u.run(t, "store get reports plain", "héllo")
}

func (u upgrade) reportAsBefore(t *testing.T) {
	sandboxtest.Eventually(t, func() error {
		// The first item is the teardown, whose namespace has gone since.
		return errors.Join(
			keeps([]byte(readReleased(t, "environments.json")), []byte(u.run(t, "status -o json")), "observedAt", "reason", "items[0].status"),
			keeps([]byte(readReleased(t, "stacks.json")), []byte(u.run(t, "stacks -o json"))),
		)
	})
}

// setYear moves a time in the first record of a kind that has it, so that the day of the test does not matter.
func (u upgrade) setYear(t *testing.T, kind, member, year string) {
	t.Helper()
	start := `"` + member + `":"`
	pattern := regexp.MustCompile(start + `\d{4}`)
	for _, record := range u.secretsOf(t, kind) {
		if pattern.Match(record.Data["record.json"]) {
			record.Data["record.json"] = pattern.ReplaceAll(record.Data["record.json"], []byte(start+year))
			must.Get(u.secrets().Update(t.Context(), record))(t)
			return
		}
	}
	t.Fatalf("no %s record has %s", kind, member)
}

func (u upgrade) tick(t *testing.T) {
	u.setYear(t, "lock", "until", "2104")
	u.setYear(t, "environment", "deletedAt", "2004")
	before := u.snapshot(t)
	report := u.postern.Run(t, "tick")
	after := u.snapshot(t)

	if calls := u.forge.Calls("/pulls"); calls > 0 {
		t.Errorf("the pull request is locked and no sweep is due, yet the forge had %d calls", calls)
	}
	if !strings.Contains(report.Stdout, "reports/twice") || strings.Contains(report.Stdout, "reports/once") {
		t.Errorf("only the schedule with a run left should fire, got %s", report)
	}
	for name, was := range before {
		is, exists := after[name]
		isTeardown := strings.Contains(name, "environment.leaving")
		if exists == isTeardown {
			t.Errorf("after a tick, whether %s exists is %t", name, exists)
		} else if strings.Contains(name, " pr-") && !cmp.Equal(was.GetManagedFields(), is.GetManagedFields()) {
			t.Errorf("%s had not drifted, yet was written", name)
		}
	}
}

func (u upgrade) followPullRequest(t *testing.T) {
	u.setYear(t, "lock", "until", "2004")
	u.postern.Run(t, "tick")
	u.expectRewrittenWhole(t, u.secretsOf(t, "wish")[0].Name, "heeded", "updatedAt")
	if len(u.secretsOf(t, "lock")) > 0 {
		t.Error("the lock that had run out is still there")
	}

	commit := u.pull.Push(settings("two"))
	u.run(t, "tick --sweep-interval=0", pullID)
	if comments := u.pull.Comments(forgetest.Postern); len(comments) != 1 || !strings.Contains(comments[0].Body, commit[:7]) {
		t.Errorf("want the one comment to name the new commit, got %+v", comments)
	}
}

func (u upgrade) repairFromPlan(t *testing.T) {
	configMaps := kubeclient.For[*corev1.ConfigMap](u.cluster.Client, kubeclient.ConfigMaps).In("pr-" + demoID)
	must.Succeed(t, configMaps.Delete(t.Context(), "settings", kubeclient.DeleteOptions{}))
	u.run(t, "tick")

	repaired := must.Get(configMaps.Get(t.Context(), "settings"))(t)
	if diff := cmp.Diff(map[string]string{"greeting": "héllo", "commit": "8202758"}, repaired.Data); diff != "" {
		t.Error(diff)
	}
}

func (u upgrade) extendAndPush(t *testing.T) {
	// A seal covers the object's UID, which a restore changes.
	u.run(t, "extend "+demoID)
	u.expectRewrittenWhole(t, "environment."+demoID, "expiresAt", "seal", "appliedAt")

	// The same files make the same plan, so nothing is pushed.
	u.run(t, provisionDemo+" --wait", "ready")
	u.expectRewrittenWhole(t, "environment."+demoID, "expiresAt", "seal", "appliedAt", "pushedAt")

	u.run(t, provisionDemo+" --wait --sha 91c4e07", "ready", "91c4e07")
	u.run(t, "teardown "+demoID, "deleting")
}

func (u upgrade) updateSingleton(t *testing.T) {
	for _, record := range u.secretsOf(t, "stack") {
		u.expectRewrittenWhole(t, record.Name, "seal", "appliedAt")
	}

	const file, provision = "platform/databases.yaml", "provision --blueprint demo --key other --sha 8202758 -f deploy"
	u.postern.WriteFile(t, file, strings.ReplaceAll(u.readFile(t, file), "size: large", "size: huge"))
	u.postern.Run(t, strings.Fields(provision)...).Expect(t, 1, "-  size: large", "+  size: huge")
	u.run(t, provision+" --update-singletons --wait", "ready")
}

func (u upgrade) releaseRun(t *testing.T) {
	if pods := must.Get(u.pods().Collect(t.Context(), kubeclient.ListOptions{}))(t); len(pods) != 1 || pods[0].DeletionTimestamp != nil {
		t.Fatalf("want the run's pod to have outlived the ticks, got %s", jsonText(pods))
	}
	u.run(t, "run release build-7")
	for _, pod := range must.Get(u.pods().Collect(t.Context(), kubeclient.ListOptions{}))(t) {
		if pod.DeletionTimestamp == nil {
			t.Errorf("%s is still there", pod.Name)
		}
	}
}

func (u upgrade) reinstall(t *testing.T) {
	u.install(t, "example.com/postern:2")
	sandboxtest.Eventually(t, func() error {
		after := u.snapshot(t)
		for name, was := range u.released.migrated() {
			if !strings.HasPrefix(name, "Secret installed-") {
				continue
			}
			if after[name] == nil || !cmp.Equal(values(was), values(after[name])) {
				return fmt.Errorf("%s was not kept", name)
			}
		}
		return nil
	})
}

func (u upgrade) replay(t *testing.T) {
	u.postern.WriteFile(t, "log.jsonl", readReleased(t, "decisions.jsonl"))
	u.postern.WriteFile(t, "lenient/nothing.rego", "package nothing\n\ndeny contains \"never\" if false\n")
	u.run(t, "replay log.jsonl --policies builtin:baseline")
	u.postern.Run(t, "replay", "log.jsonl", "--policies", "lenient").Expect(t, 1, "web")
}
