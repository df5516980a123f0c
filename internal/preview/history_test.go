package preview_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/identity/caller"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/preview/source"
	"postern.dev/postern/internal/sandbox/node"
	"postern.dev/postern/internal/sandbox/sandboxtest"
)

func (f *fixture) history(id string) []preview.HistoryEntry {
	f.t.Helper()
	return must.Get(f.History(f.t.Context(), id))(f.t).Entries
}

// awaitHistory ticks until the entries are as wanted.
func (f *fixture) awaitHistory(id, want string) {
	f.t.Helper()
	sandboxtest.Eventually(f.t, func() error {
		f.tick()
		var entries []string
		for _, entry := range f.history(id) {
			entries = append(entries, fmt.Sprintf("%s %s %s %s", entry.By, entry.Action, entry.Commit, entry.Outcome))
		}
		if got := strings.Join(entries, "; "); got != want {
			return fmt.Errorf("the history is %q, want %q", got, want)
		}
		return nil
	})
}

func TestHistorySaysWhoDidWhatAndWhatCameOfIt(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	ctx := caller.With(t.Context(), "ci")
	deploy := func(sha, image string) string {
		return must.Get(f.Provision(ctx, push(1, sha, deployment("web", image, ""))))(t).ID
	}
	id := deploy("a", node.InvalidImage.Image())
	f.awaitHistory(id, "ci create a failed")
	deploy("b", node.Unready.Image())
	deploy("c", "nginx")
	f.advanceClock(time.Minute)
	f.awaitHistory(id, "ci create a failed; ci push b superseded; ci push c ready")
	deploy("c", "nginx")

	entries := f.history(id)
	if !strings.Contains(entries[0].Reason, "InvalidImageName") || entries[2].ReadyAt.Sub(entries[2].At) < time.Minute {
		t.Errorf("want the reason for a and the time that c took, got %+v", entries)
	}
	f.advanceClock(100 * time.Hour)
	f.awaitHistory(id, "ci create a failed; ci push b superseded; ci push c ready; postern expire c done")
}

func TestHistoryIsBounded(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	id := f.provision(push(1, "a", configMap("settings", "one"))).ID
	for range 51 {
		must.Get(f.Extend(t.Context(), id, 0))(t)
	}
	if entries := f.history(id); len(entries) != 50 || entries[0].Action != preview.ActionExtend {
		t.Errorf("got %d entries, from %+v", len(entries), entries[0])
	}
}

func TestUploadedFilesAreRedeployedAndResetOnceFromTheStoredPlan(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	request := push(1, "a", deployment("web", "nginx", ""))
	e := f.await(f.provision(request).ID, preview.Ready)
	f.create(e.Namespace, configMap("data", "rows"))
	race := func(action preview.Action) {
		var replicas sync.WaitGroup
		for _, replica := range []*fixture{f, f.as(f.cluster)} {
			replicas.Go(func() {
				if _, err := replica.Run(t.Context(), e.ID, preview.Command{Action: action, Key: string(action)}); err != nil {
					t.Error(err)
				}
			})
		}
		replicas.Wait()
		f.await(e.ID, preview.Ready)
	}

	race(preview.ActionRedeploy)
	f.provision(request)
	f.expectField(e.Namespace, "apps/v1/Deployment", "web", "spec.template.metadata.annotations", "map[postern.dev/redeploys:1]")
	f.expectField(e.Namespace, "v1/ConfigMap", "data", "data.value", "rows")
	race(preview.ActionReset)
	f.expectField(e.Namespace, "v1/ConfigMap", "data", "data.value", "")
	f.awaitHistory(e.ID, "postern create a ready; postern redeploy a ready; postern reset a ready")

	_, err := f.Run(t.Context(), e.ID, preview.Command{Action: preview.ActionSet, Vars: map[string]string{"a": "b"}})
	expectFault(t, err, fault.Conflict, "came as files")
}

func TestARedeployBringsBackTheCommitThatProvisionChose(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{}, func(o *preview.Options) {
		o.Blueprints["shop"] = blueprint.Blueprint{Forge: "github", Repo: "acme/shop", Namespace: o.Blueprints[""].Namespace}
		o.Fetcher = fetcher(func(blueprint.Request) (preview.Checkout, error) {
			tree, err := source.FromArchive(t.Context(), archiveOf(t, "app.yaml", configMap("settings", "{{ postern.sha }} {{ postern.size }}")))
			return preview.Checkout{Tree: tree, SHA: "newest"}, err
		})
	})
	redeploy := preview.Command{Action: preview.ActionRedeploy}
	e := f.provision(preview.Request{Blueprint: "shop", Key: "demo", SHA: "chosen", Vars: map[string]string{"size": "large"}})
	f.teardown(e.ID)
	if vars := must.Get(f.Run(t.Context(), e.ID, redeploy))(t).Vars; vars["sha"] != "chosen" || vars["size"] != "large" {
		t.Errorf("it came back with %v", vars)
	}

	sent := push(0, "a", configMap("settings", "sent"))
	sent.Blueprint, sent.Key = "shop", "sent"
	_, err := f.Run(t.Context(), f.teardown(f.provision(sent).ID).ID, redeploy)
	expectFault(t, err, fault.Conflict, "provision it again")
}

// A replica that was frozen reads the record before the command has run, and writes after someone has undone it.
func TestAReplicaThatComesLateDoesNotRunACommandAgain(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	request := push(1, "a", configMap("settings", "one"))
	id := f.provision(request).ID
	for _, action := range []preview.Action{
		preview.ActionExtend, preview.ActionSleep, preview.ActionWake, preview.ActionRedeploy, preview.ActionReset, preview.ActionTeardown,
	} {
		command := preview.Command{Action: action, Key: string(action)}
		overtake := sync.OnceFunc(func() {
			_, runErr := f.Run(t.Context(), id, command)
			_, pushErr := f.Provision(t.Context(), request)
			if err := errors.Join(runErr, pushErr); err != nil {
				t.Error(err)
			}
		})
		late := f.as(f.cluster)
		late.tap.Inject(func(w http.ResponseWriter, r *http.Request, apiserver http.Handler) {
			if r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, "/environment."+id) {
				overtake()
			}
			apiserver.ServeHTTP(w, r)
		})
		must.Get(late.Run(t.Context(), id, command))(t)

		runs := slices.DeleteFunc(f.history(id), func(entry preview.HistoryEntry) bool { return entry.Key != command.Key })
		if len(runs) != 1 {
			t.Errorf("%s ran %d times", action, len(runs))
		}
		f.await(id, preview.Ready)
	}
}

func TestAListFiltersByStatusAcrossPages(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	f.provision(push(1, "a", configMap("settings", "one")))
	stuck := f.provision(push(2, "a", deployment("web", node.Unready.Image(), "")))
	page := must.Get(f.List(t.Context(), preview.Query{Status: preview.Provisioning, Limit: 1}))(t)
	if len(page.Items) != 1 || page.Items[0].ID != stuck.ID {
		t.Errorf("got %+v", page)
	}
	_, err := f.List(t.Context(), preview.Query{Status: "broken"})
	expectFault(t, err, fault.Invalid, "provisioning ready failed")
}
