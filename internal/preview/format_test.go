package preview_test

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/kube/logs"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/blueprint"
)

const format1ID = "shop-12-0323fb"

func beforeFormat1Expires(o *preview.Options) {
	o.Now = func() time.Time { return time.Date(2026, 12, 26, 0, 0, 0, 0, time.UTC) }
}

// restore stores a record and its plan. The files in testdata are as the first release wrote them, but for the
// module's name. They must never change: every later Postern has to read them.
func (f *fixture) restore(prefix string) {
	read := func(name string) string {
		return strings.ReplaceAll(string(must.Get(os.ReadFile("testdata/"+prefix+name))(f.t)), "MODULE", string(f.module))
	}
	plan := read("-plan.json")
	record := strings.Replace(read("-record.json"), "DIGEST", fmt.Sprintf("%x", sha256.Sum256([]byte(plan))), 1)
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, err := packer.Write([]byte(plan))
	must.Get(0, errors.Join(err, packer.Close()))(f.t)

	store := func(name, kind, label, key string, data []byte) {
		f.create(f.module.SystemNamespace(), fmt.Sprintf(`{apiVersion: v1, kind: Secret, type: postern.dev/%s, data: {%s: %q},
		  metadata: {name: %s,
		  labels: {postern.dev/module: %s, postern.dev/%[1]s: %[6]s}, annotations: {postern.dev/format: "1", postern.dev/key: %s}}}`,
			kind, key, base64.StdEncoding.EncodeToString(data), name, f.module, label, format1ID))
	}
	f.create("", fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: %s}}`, f.module.SystemNamespace()))
	store(regexp.MustCompile(`plan\.\w+`).FindString(record)+".0", "chunk", "plan", "chunk.gz", packed.Bytes())
	store("environment."+format1ID, "record", "environment", "record.json", []byte(record))
}

func TestARecordOfFormat1IsStillServed(t *testing.T) {
	const id = format1ID
	f := newFixture(t, blueprint.Blueprint{}, beforeFormat1Expires)
	f.restore("format1")

	if actions := f.tick(); actions != id+": repaired" {
		t.Errorf("tick did %q", actions)
	}
	e := f.expect(f.status(id), preview.Ready)
	if e.Repo != "acme/shop" || e.PR != 12 || len(e.Objects) != 2 || e.ExpiresAt.Format(time.RFC3339) != "2026-12-28T10:15:11Z" {
		t.Errorf("got %+v", e)
	}
	f.expectField(e.Namespace, configMaps, "settings", "data.commit", "8202758")
	if entries, found := f.history(id), f.logs(id, logs.Query{}); len(entries)+len(found.Containers) > 0 {
		t.Errorf("want no history and no containers, got %+v and %+v", entries, found)
	}
	f.sleep(id)
	f.expect(f.wake(id), preview.Ready)
	for _, action := range []preview.Action{preview.ActionRedeploy, preview.ActionReset} {
		must.Get(f.Run(t.Context(), id, preview.Command{Action: action}))(t)
		f.await(id, preview.Ready)
		f.expectField(e.Namespace, configMaps, "settings", "data.commit", "8202758")
	}
	f.awaitHistory(id, "postern sleep 8202758 done; postern wake 8202758 ready; postern redeploy 8202758 ready; postern reset 8202758 ready")
	if pushed := f.provision(push(12, "b", configMap("other", "1"))); pushed.ID != id || f.get(e.Namespace, configMaps, "gated") != nil {
		t.Errorf("a push went to %s, or did not prune", pushed.ID)
	}
}

func TestAChartOfFormat1KeepsItsPodsItsPasswordAndItsSeed(t *testing.T) {
	f := newChartFixture(t, blueprint.Blueprint{}, beforeFormat1Expires)
	f.restore("format1-chart")
	namespace := f.await(format1ID, preview.Ready).Namespace
	f.tap.Take()

	template := string(must.Get(os.ReadFile("testdata/format1-chart-template.yaml"))(t))
	for _, step := range []struct{ sha, jobs string }{{"a", ""}, {"b", "migrate"}} {
		request := pushChart(step.sha, template)
		request.PR = 12
		f.await(f.provision(request).ID, preview.Ready)
		f.expectJobsMade(step.jobs)
		f.expectField(namespace, deployments, "web", "metadata.generation", "1")
		if password := f.secretValue(namespace, "login", "password"); password != "DNor0FtaCtSN" {
			t.Fatalf("after push %s the password is %q", step.sha, password)
		}
	}
}

func TestADamagedRecordIsNamedAndItsEnvironmentKept(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	e := f.provision(push(1, "a", configMap("settings", "1")))
	for _, damage := range []string{"{", "{}", `{"life": "a", "namespace": "b", "items": [{"after": [7]}]}`} {
		f.patch(f.module.SystemNamespace(), secrets, "environment."+e.ID, fmt.Sprintf(`{"stringData": {"record.json": %q}}`, damage))
		f.tap.Take()
		_, err := f.Status(t.Context(), e.ID)
		expectFault(t, err, fault.Conflict, e.ID, "damaged")
		f.tick()
		f.expectNoWrites()
	}
}

func TestARecordOfANewerFormatIsRefusedAndLeftAlone(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	newer, other := f.provision(push(1, "a", configMap("settings", "1"))), f.provision(push(2, "a", configMap("settings", "1")))
	f.patch(f.module.SystemNamespace(), secrets, "environment."+newer.ID, `{"metadata": {"annotations": {"postern.dev/format": "2"}}}`)
	f.tap.Take()

	f.refuses(push(1, "b", configMap("settings", "2")), fault.Conflict, newer.ID, "format 2")
	_, err := f.Status(t.Context(), newer.ID)
	expectFault(t, err, fault.Conflict, "format 2")
	_, err = f.Teardown(t.Context(), newer.ID)
	expectFault(t, err, fault.Conflict, "format 2")
	page := must.Get(f.List(t.Context(), preview.Query{}))(t)
	if len(page.Items) != 1 || page.Items[0].ID != other.ID || len(page.Unreadable) != 1 {
		t.Errorf("the listing is %+v", page)
	}
	f.advanceClock(time.Hour)
	if actions := f.tick(); !strings.HasPrefix(actions, newer.ID+": skipped") || !strings.Contains(actions, "format 2") {
		t.Errorf("tick did %q", actions)
	}
	f.expectNoWrites()
}
