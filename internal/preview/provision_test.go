package preview_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/preview/source"
)

func TestARefusedSetWritesNothing(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	privileged := strings.Replace(deployment("web", "nginx", ""), "name: main,", "name: main, securityContext: {privileged: true},", 1)
	onHost := job("migrate", "busybox") + "\n      hostNetwork: true"

	err := f.refusal(push(1, "a", configMap("fine", "1"), privileged, onHost), fault.Denied,
		"app.yaml:13: Deployment/web", `"main"`, "spec.template.spec.containers[0].securityContext.privileged", "Job/migrate", "hostNetwork")
	var findings []preview.Finding
	if !fault.DetailsOf(err).Decode("findings", &findings) || len(findings) != 2 ||
		findings[0].Object != "Deployment/web" || findings[0].Line != 13 {
		t.Errorf("the findings are %+v", findings)
	}
	f.refuses(push(1, "a", configMap("fine", "1"), "kind: [broken"), fault.Invalid, "app.yaml:")
	f.refuses(push(1, "a", `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: all}}`),
		fault.Denied, "ClusterRole/all")
	f.refuses(preview.Request{Repo: "acme/shop", PR: 1}, fault.Invalid, "name a blueprint or carry files")
	f.refuses(preview.Request{Blueprint: "other", PR: 1}, fault.Invalid, `no blueprint "other"`)

	mistyped := push(1, "a", strings.Replace(deployment("web", "nginx", ""), "replicas: 1", `replicas: "2"`, 1),
		`{apiVersion: v1, kind: Secret, metadata: {name: pin}, stringData: {pin: 73190462}, date: {}}`)
	for _, mistyped.DryRun = range []bool{true, false} {
		err := f.refusal(mistyped, fault.Invalid,
			"app.yaml:6: Deployment/web: spec.replicas", "app.yaml:13: Secret/pin: stringData[pin]", "Secret/pin: date")
		if strings.Contains(err.Error(), "73190462") {
			t.Errorf("a Secret is quoted: %v", err)
		}
	}

	badPath := push(1, "a", configMap("fine", "1"))
	badPath.Paths = []string{"missing"}
	f.refuses(badPath, fault.Invalid, "missing")

	twice := push(1, "a", configMap("same", "1"))
	twice.Files["other.yaml"] = configMap("same", "2")
	f.refuses(twice, fault.Invalid, "app.yaml", "other.yaml")
	for _, ttl := range []string{"soon", "-1h", "0s", "9000h"} {
		request := push(1, "a", configMap("fine", "1"))
		request.TTL = ttl
		f.refuses(request, fault.Invalid, "ttl")
	}
	f.expectNoWrites()

	twice.Files["other.yaml"] = "apiVersion: v1\nkind: ConfigMap\ndata:\n  value: '1'\nmetadata:\n  name: same\n"
	f.expect(f.provision(twice), preview.Ready)
}

func TestAnExistingNamespaceIsNeitherAdoptedNorDeleted(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	request := push(1, "a", configMap("settings", "1"))
	request.DryRun = true
	planned := f.provision(request)
	f.create("", fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: %s}}`, planned.Namespace))
	f.removeAfter(namespaces, planned.Namespace)

	request.DryRun = false
	f.refuses(request, fault.Conflict, planned.Namespace, "does not adopt")
	f.expectNoWrites()

	f.expect(f.teardown(planned.ID), preview.TornDown)
	for _, write := range f.tap.TakeWrites() { // It leaves its note, in a namespace that is made on first use.
		if !strings.HasPrefix(write.String(), "POST ") || strings.Contains(write.String(), planned.Namespace) {
			t.Errorf("the teardown did %s", write)
		}
	}
	f.tick()
	f.expectNoWrites()
}

func TestAnExistingObjectIsNeitherAdoptedNorPruned(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	e := f.provision(push(1, "a", configMap("ours", "1"), `{apiVersion: v1, kind: ServiceAccount, metadata: {name: other}}`))
	f.create(e.Namespace, configMap("theirs", "by hand"))

	f.expect(f.provision(push(1, "b", configMap("theirs", "2"))), preview.Failed, "ConfigMap/theirs", "does not adopt")
	defaultAccount := `{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}, automountServiceAccountToken: false}`
	f.expect(f.provision(push(1, "c", defaultAccount)), preview.Ready)
	f.expectField(e.Namespace, configMaps, "theirs", "data.value", "by hand")
	f.expectField(e.Namespace, configMaps, "ours", "data.value", "")
	f.expectField(e.Namespace, "v1/ServiceAccount", "default", "automountServiceAccountToken", "false")
}

func TestAwkwardIdentitiesGetDistinctNamespaces(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{Labels: map[string]string{"branch": "{{ postern.branchSlug }}"}})
	seen := map[string]bool{}
	for _, repo := range []string{"acme/my.app", "acme/my_app", "other/my.app", "acme/" + strings.Repeat("a-", 60)} {
		request := push(7, "a", configMap("settings", "1"))
		request.Repo, request.Branch = repo, "feat/a_b+c"+strings.Repeat("x", 52)+"-y"
		e := f.expect(f.provision(request), preview.Ready)
		if seen[e.ID] || seen[e.Namespace] {
			t.Errorf("%s shares %s or %s with another", repo, e.ID, e.Namespace)
		}
		seen[e.ID], seen[e.Namespace] = true, true
	}
}

func TestVariablesStayTextAndOtherToolsBracesStay(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	const others = `{{pod}} {{ $labels.x }} ${X}`
	manifest := "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\ndata:\n  sha: {{ postern.shortSha }}\n  others: '" + others + "'"
	for _, sha := range []string{"8202758", "1e10234"} {
		e := f.expect(f.provision(push(1, sha, manifest)), preview.Ready)
		f.expectField(e.Namespace, configMaps, "settings", "data.sha", sha)
		f.expectField(e.Namespace, configMaps, "settings", "data.others", others)
	}
}

func TestFixedPortsAndNamespacesWorkForTwoPullRequests(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	manifests := []string{
		`{apiVersion: v1, kind: Service, metadata: {name: web, namespace: webapp}, spec: {type: NodePort, ports: [{port: 80, nodePort: 31999}]}}`,
		`{apiVersion: v1, kind: ServiceAccount, metadata: {name: web, namespace: webapp}}`,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: web, namespace: webapp},
		  rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}`,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: web, namespace: webapp},
		  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: web},
		  subjects: [{kind: ServiceAccount, name: web, namespace: webapp}]}`,
	}
	for pr := 1; pr <= 2; pr++ {
		e := f.expect(f.provision(push(pr, "a", manifests...)), preview.Ready)
		subjects := f.field(e.Namespace, "rbac.authorization.k8s.io/v1/RoleBinding", "web", "subjects")
		if !strings.Contains(subjects, e.Namespace) {
			t.Errorf("the binding names %s", subjects)
		}
		if rewrites := fmt.Sprint(e.Rewrites); !strings.Contains(rewrites, "nodePort") || !strings.Contains(rewrites, "subjects") {
			t.Errorf("the plan reports only %s", rewrites)
		}
	}
}

func TestADryRunShowsEachKindOfChangeAndNoSecret(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	first := push(1, "a", configMap("same", "1"), configMap("edited", "1"),
		secret("login", "hunter2"), secret("gone", "swordfish"), job("migrate", "app:1"))
	first.DryRun = true
	dryRun := f.provision(first)
	f.expectNoWrites()
	first.DryRun = false
	e := f.provision(first)
	if !dryRun.DryRun || dryRun.Namespace != e.Namespace || len(dryRun.Changes) != 5 {
		t.Fatalf("the first dry run gave %+v", dryRun)
	}

	f.await(e.ID, preview.Ready)
	f.tap.Take()
	second := push(1, "b", configMap("same", "1"), configMap("edited", "2"), configMap("new", "1"),
		secret("login", "letmein"), job("migrate", "app:2"))
	second.DryRun = true
	got, diffs := map[string]apply.Action{}, ""
	for _, change := range f.provision(second).Changes {
		got[change.String()], diffs = change.Action, diffs+change.Diff
	}
	for _, change := range dryRun.Changes {
		diffs += change.Diff
	}
	want := map[string]apply.Action{
		"ConfigMap/same": apply.Unchanged, "ConfigMap/edited": apply.Changed, "ConfigMap/new": apply.Created,
		"Secret/login": apply.Changed, "Secret/gone": apply.Pruned, "Job/migrate": apply.Replaced,
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	for _, text := range []string{"-  value: \"1\"\n+  value: \"2\"", "+      - image: app:2", "+  password: '*** (after)'"} {
		if !strings.Contains(diffs, text) {
			t.Errorf("the diffs lack %q:\n%s", text, diffs)
		}
	}
	for _, value := range []string{"hunter2", "aHVudGVyMg", "letmein", "bGV0bWVpbg", "swordfish", "c3dvcmRmaXNo"} {
		if strings.Contains(diffs, value) {
			t.Errorf("the diffs show %q", value)
		}
	}
	invalid := push(1, "c", `{apiVersion: v1, kind: ConfigMap, metadata: {name: typo}, data: {no spaces: a}}`)
	invalid.DryRun = true
	f.refuses(invalid, fault.Denied, "ConfigMap/typo", "no spaces")
	f.expectNoWrites()
}

func TestMaxEnvironmentsHoldsUnderSimultaneousProvisions(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{MaxEnvironments: 2})
	var refused atomic.Int32
	var all sync.WaitGroup
	for pr := 1; pr <= 6; pr++ {
		all.Go(func() {
			_, err := f.Provision(t.Context(), push(pr, "a", configMap("settings", "1")))
			if fault.KindOf(err) == fault.Conflict && strings.Contains(err.Error(), "maxEnvironments is 2") {
				refused.Add(1)
			} else if err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	live := must.Get(f.Recorded(t.Context(), preview.Query{Live: true}))(t)
	if len(live) != 2 || refused.Load() != 4 {
		t.Fatalf("%d are live and %d were refused", len(live), refused.Load())
	}
	f.expect(f.provision(push(live[0].PR, "b", configMap("settings", "2"))), preview.Ready)
	f.teardown(live[1].ID)
	f.expect(f.provision(push(7, "a", configMap("settings", "1"))), preview.Ready)
}

func TestCopiedSecretsFollowTheirOriginalAndSkipForks(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{CopySecrets: []string{"pull"}})
	request := push(1, "a", configMap("settings", "1"))
	f.refuses(request, fault.Conflict, "Secret pull", f.module.SystemNamespace())
	f.expectNoWrites()

	f.create("", fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: %s}}`, f.module.SystemNamespace()))
	f.create(f.module.SystemNamespace(), secret("pull", "one"))
	e := f.expect(f.provision(request), preview.Ready)
	f.expectField(e.Namespace, secrets, "pull", "data.password", "b25l")

	f.patch(f.module.SystemNamespace(), secrets, "pull", `{"data": {"password": "dHdv"}}`)
	f.tick()
	f.expectField(e.Namespace, secrets, "pull", "data.password", "dHdv")
	f.expect(f.status(e.ID), preview.Ready)

	request.PR, request.Fork = 2, true
	fork := f.expect(f.provision(request), preview.Ready)
	f.tick()
	f.expectField(fork.Namespace, secrets, "pull", "data.password", "")
}

type fetcher func(blueprint.Request) (preview.Checkout, error)

func (fetch fetcher) Fetch(_ context.Context, _ blueprint.Blueprint, request blueprint.Request) (preview.Checkout, error) {
	return fetch(request)
}

func TestABlueprintFetchesItsFilesAndKeepsItsOwnIdentity(t *testing.T) {
	tree := must.Get(source.FromArchive(t.Context(), archiveOf(t, "deploy/app.yaml", configMap("settings", "{{ postern.sha }}"))))(t)
	f := newFixture(t, blueprint.Blueprint{}, func(o *preview.Options) {
		o.Blueprints["shop"] = blueprint.Blueprint{
			Forge: "github", Repo: "acme/shop", Path: "deploy", Namespace: o.Blueprints[""].Namespace, CopySecrets: []string{"pull"},
		}
		o.Fetcher = fetcher(func(blueprint.Request) (preview.Checkout, error) {
			return preview.Checkout{Tree: tree, SHA: "abc1234", Fork: true}, nil
		})
	})
	byBlueprint := f.expect(f.provision(preview.Request{Blueprint: "shop", PR: 1}), preview.Ready)
	byFiles := f.provision(push(1, "a", configMap("settings", "other")))
	f.expectField(byBlueprint.Namespace, configMaps, "settings", "data.value", "abc1234")
	if byFiles.ID == byBlueprint.ID || slices.ContainsFunc(byBlueprint.Objects, func(o preview.Object) bool { return o.Kind == "Secret" }) {
		t.Errorf("got %+v and %+v", byBlueprint, byFiles)
	}
	f.refuses(preview.Request{Blueprint: "shop", Repo: "evil/shop", PR: 1}, fault.Invalid, "is for acme/shop")
}

func TestAFetchedCommitIsNotBlamedForTheOperatorsFilesNorFetchedInVain(t *testing.T) {
	shared, fetches := filepath.Join(t.TempDir(), "shared.yaml"), 0
	tree := must.Get(source.FromArchive(t.Context(), archiveOf(t, "app.yaml", `{apiVersion: v1, kind: ConfigMap, metadata: {name: a b}}`)))(t)
	f := newFixture(t, blueprint.Blueprint{}, func(o *preview.Options) {
		o.Blueprints["shop"] = blueprint.Blueprint{
			Forge: "github", Repo: "acme/shop", Namespace: o.Blueprints[""].Namespace, Shared: []string{shared}, MaxEnvironments: 1,
		}
		o.Fetcher = fetcher(func(blueprint.Request) (preview.Checkout, error) {
			fetches++
			return preview.Checkout{Tree: tree}, nil
		})
	})
	fetched, sent := preview.Request{Blueprint: "shop", PR: 1}, push(2, "a", configMap("settings", "1"))
	sent.Blueprint = "shop"
	for _, broken := range []string{"kind: [", configMap("twice", "1") + "\n---\n" + configMap("twice", "2")} {
		must.Get(0, os.WriteFile(shared, []byte(broken), 0o600))(t)
		f.refuses(fetched, fault.Unavailable)
		f.refuses(sent, fault.Invalid, "shared.yaml")
	}
	must.Get(0, os.WriteFile(shared, []byte(configMap("common", "1")), 0o600))(t)
	f.refuses(fetched, fault.Invalid, "app.yaml:1")

	f.provision(sent)
	f.refuses(fetched, fault.Conflict, "maxEnvironments")
	if fetches != 3 {
		t.Errorf("there were %d fetches, want none for the pull request that has no place", fetches)
	}
}
