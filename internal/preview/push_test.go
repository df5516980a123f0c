package preview_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/sandbox/apiproxy"
	"postern.dev/postern/plan"
)

// workload takes more members for its spec and for its container.
func workload(kind, name, image, spec, container string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {name: %s}, spec: {selector: {matchLabels: {app: %[2]s}},
  template: {metadata: {labels: {app: %[2]s}}, spec: {containers: [{name: main, image: %q, %[5]s}]}}, %[4]s}}`,
		kind, name, image, spec, container)
}

func ingress(name, spec string) string {
	return `{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: ` + name + `}, spec: {` + spec + `}}`
}

func TestPodsRestartWhenWhatTheyReadChangesAndNotOtherwise(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{CopySecrets: []string{"token"}})
	f.create("", fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: %s}}`, f.module.SystemNamespace()))
	f.create(f.module.SystemNamespace(), secret("token", "one"))
	request := func(sha, flag string) preview.Request {
		return push(1, sha, annotated(configMap("settings", flag), "commit: "+sha), deployment("other", "shop", ""),
			workload("Deployment", "web", "shop", "", "envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: token}}]"),
			`{apiVersion: v1, kind: Pod, metadata: {name: solo},
			  spec: {containers: [{name: a, image: a}], volumes: [{name: a, configMap: {name: settings}}]}}`)
	}
	e := f.await(f.provision(request("a", "x")).ID, preview.Ready)
	solo := f.field(e.Namespace, "v1/Pod", "solo", "metadata.uid")
	expectRollouts := func(web string) {
		t.Helper()
		f.await(e.ID, preview.Ready)
		for name, want := range map[string]string{"web": web, "other": "1"} {
			if got := f.get(e.Namespace, deployments, name).GetAnnotations()["deployment.kubernetes.io/revision"]; got != want {
				t.Fatalf("%s is at revision %s, want %s", name, got, want)
			}
		}
	}

	f.provision(request("b", "x"))
	expectRollouts("1")
	f.expectField(e.Namespace, "v1/Pod", "solo", "metadata.uid", solo)
	f.provision(request("c", "y"))
	expectRollouts("2")
	if f.field(e.Namespace, "v1/Pod", "solo", "metadata.uid") == solo {
		t.Error("the Pod was not replaced")
	}
	f.provision(request("d", "y"))
	expectRollouts("2")
	f.patch(f.module.SystemNamespace(), secrets, "token", `{"stringData": {"password": "two"}}`)
	f.tick()
	expectRollouts("3")

	f.patch(e.Namespace, deployments, "web", `{"spec": {"replicas": 0}}`)
	f.provision(request("e", "y"))
	f.expectField(e.Namespace, deployments, "web", "spec.replicas", "1")
}

func TestARestartIsNotLostWhenALaterWaveIsWrittenByAnotherPass(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	request := func(sha string) preview.Request {
		return push(1, sha, annotated(configMap("settings", sha), `argocd.argoproj.io/sync-wave: "1"`),
			workload("Deployment", "web", "shop", "", "envFrom: [{configMapRef: {name: settings, optional: true}}]"))
	}
	e := f.await(f.provision(request("a")).ID, preview.Ready)

	var cut atomic.Bool
	cut.Store(true)
	f.tap.SetHook(func(call apiproxy.Call, deliver func() int) bool {
		if cut.Load() && call.Method == http.MethodPatch && strings.Contains(call.Path, "/configmaps/") {
			return false
		}
		deliver()
		return true
	})
	f.provision(request("b"))
	f.tick()
	f.expectField(e.Namespace, configMaps, "settings", "data.value", "a")
	before := f.field(e.Namespace, deployments, "web", "spec.template.metadata")

	cut.Store(false)
	f.await(e.ID, preview.Ready)
	f.expectField(e.Namespace, configMaps, "settings", "data.value", "b")
	if f.field(e.Namespace, deployments, "web", "spec.template.metadata") == before {
		t.Error("the pods that started before the ConfigMap changed were not restarted")
	}
}

func TestAPushReachesPodsThatTheirControllerWouldKeep(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	request := func(sha, image string) preview.Request {
		return push(1, sha, workload("StatefulSet", "db", image, "serviceName: db", ""), workload("ReplicaSet", "set", "db:"+sha, "", ""),
			workload("StatefulSet", "manual", "db:"+sha, "serviceName: db, updateStrategy: {type: OnDelete}", ""))
	}
	e := f.await(f.provision(request("a", "db:sandbox-no-image")).ID, preview.Provisioning, "db:sandbox-no-image")
	set := f.field(e.Namespace, "apps/v1/ReplicaSet", "set", "metadata.uid")
	f.await(f.provision(request("b", "db:b")).ID, preview.Ready)
	for _, name := range []string{"db-0", "manual-0"} {
		if containers := f.field(e.Namespace, "v1/Pod", name, "spec.containers"); !strings.Contains(containers, "image:db:b") {
			t.Errorf("%s runs %s", name, containers)
		}
	}
	if f.field(e.Namespace, "apps/v1/ReplicaSet", "set", "metadata.uid") == set {
		t.Error("the ReplicaSet was not replaced")
	}
}

func TestWhatKubectlAcceptsIsAccepted(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	request := func(sha, container, service string) preview.Request {
		return push(1, sha, workload("Deployment", "web", "shop", "", container),
			workload("Deployment", "limited", "shop", "", "resources: {requests: {cpu: 50m}, limits: {cpu: null, memory: 64Mi}}"),
			`{apiVersion: v1, kind: Service, metadata: {name: db}, spec: {ports: [{port: 1}], `+service+`}}`,
			`{apiVersion: v1, kind: ConfigMap, metadata: {name: empty}, data: {a: first, a: null}}`,
			claim("data", "null", "commit: "+sha),
			strings.Replace(job("later", "shop"), "backoffLimit: 0", "suspend: true", 1),
			`{apiVersion: batch/v1, kind: Job, metadata: {name: exported, uid: "1"}, spec: {selector: {matchLabels: {controller-uid: "1"}},
			  template: {metadata: {labels: {controller-uid: "1", job-name: old}},
			  spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}`)
	}
	const repeated = "env: [{name: A, value: x}, {name: A, value: $(A)%s}], ports: [{name: a, containerPort: 1}, {name: b, containerPort: 1}]"
	e := f.await(f.provision(request("a", fmt.Sprintf(repeated, "1"), "clusterIP: None")).ID, preview.Ready)
	expectContainer := func(text string, present bool) {
		t.Helper()
		if got := f.field(e.Namespace, deployments, "web", "spec.template.spec.containers"); strings.Contains(got, text) != present {
			t.Fatalf("%q should be there: %t, in %s", text, present, got)
		}
	}
	expectContainer("env:[map[name:A value:x] map[name:A value:$(A)1]]", true)
	f.expectField(e.Namespace, configMaps, "empty", "data", "map[a:]")
	if !strings.Contains(strings.Join(e.Warnings, "\n"), `ConfigMap/empty: the key "a" appears again at app.yaml:`) {
		t.Errorf("the warnings are %q", e.Warnings)
	}
	f.tap.Take()
	f.tick()
	f.expectNoWrites()

	f.await(f.provision(request("b", fmt.Sprintf(repeated, "2"), "")).ID, preview.Ready)
	expectContainer("value:$(A)2", true)
	if f.field(e.Namespace, services, "db", "spec.clusterIP") == "None" {
		t.Error("the Service is still headless")
	}
	f.await(f.provision(request("c", "", "")).ID, preview.Ready)
	expectContainer("env:", false)
	f.provision(push(1, "d", configMap("other", "1")))
	f.expectField(e.Namespace, deployments, "web", "metadata.name", "")
}

func TestWarningsAndHostsStayWithTheEnvironment(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{Images: map[string]string{"acme/web": "acme/web:{{ postern.sha }}"}})
	host := string(f.module) + ".example.com"
	routed := ingress("shop", "rules: [{host: "+host+"}, {host: api."+host+"}]")
	first := f.provision(push(1, "a", routed, deployment("web", "acme/web", "")))
	if len(first.Warnings) > 0 || !slices.Equal(first.OtherHosts(), []string{"api." + host}) {
		t.Errorf("the first has the warnings %q and the hosts %q", first.Warnings, first.Hosts)
	}

	second := f.status(f.provision(push(2, "a", routed, deployment("web", "web:{{ postern.secret.tag }}", ""))).ID)
	warnings := strings.Join(second.Warnings, "\n")
	for _, want := range []string{"the host " + host + " is already taken by environment " + first.ID, "url.host", "images[acme/web]"} {
		if !strings.Contains(warnings, want) {
			t.Errorf("%q is not among the warnings:\n%s", want, warnings)
		}
	}
	if mended := f.provision(push(2, "b", deployment("web", "acme/web", ""))); len(mended.Warnings)+len(mended.Hosts) > 0 {
		t.Errorf("got %q and %q", mended.Warnings, mended.Hosts)
	}
}

func TestTheURLKeepsItsSchemeWhileAPushWaits(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{URL: blueprint.URL{Host: "{{ postern.namespace }}.example.com"}})
	routed := annotated(ingress("shop", "tls: [{secretName: a}], rules: [{host: shop.example.com}]"), "commit: '{{ postern.sha }}'")
	for _, sha := range []string{"a", "b"} {
		e := f.provision(push(1, sha, routed, annotated(job("slow", "shop:sandbox-run"), "argocd.argoproj.io/hook: PreSync")))
		if want := "https://" + e.Namespace + ".example.com"; *e.URL != want {
			t.Errorf("push %s has the URL %s", sha, *e.URL)
		}
	}
}

func TestTheBlueprintsVariablesYieldToAUsersAndAreNeverBare(t *testing.T) {
	bp := blueprint.Blueprint{BareVariables: true, URL: blueprint.URL{
		Host: "PR-{{ pr }}.example.com", Path: "/a", Protect: &plan.Protect{TLSSecret: "wildcard"},
	}}
	const template = "{{ postern.url }} {{ postern.host }} {{ postern.blueprint }} {{ url }}"
	for want, vars := range map[string]map[string]string{
		"https://pr-7.example.com/a pr-7.example.com shop {{ url }}": nil,
		"mine pr-7.example.com shop mine":                            {"url": "mine"},
	} {
		variables := must.Get(bp.Variables(blueprint.Request{Blueprint: "shop", Repo: "acme/shop", PR: 7, Vars: vars}, "pr-7"))(t)
		if got := must.Get(variables.Text(template))(t); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
