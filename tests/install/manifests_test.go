package install_test

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/loopback"
	"postern.dev/postern/internal/sandbox/programs"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/tests/harness"
)

const (
	environments = "/v1/environments"

	everything = `
policies: [builtin:baseline, team, hosts]
ignoredNamespaces: [MODULE-ignored-*]
tickInterval: 1s
runners:
  default: {namespace: MODULE-runs, image: example.com/runner:1}
blueprints:
  shop:
    shared: [platform.yaml]
    resourceQuota: {hard: {pods: "50"}}
    copySecrets: [pull]
`
	platform = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: octopi.MODULE.example.com}
spec:
  group: MODULE.example.com
  scope: Namespaced
  names: {kind: Octopus, plural: octopi}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
---
{apiVersion: MODULE.example.com/v1, kind: Octopus, metadata: {name: common}}
`
	extras = `
{apiVersion: MODULE.example.com/v1, kind: Octopus, metadata: {name: own}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: leader}
rules: [{apiGroups: [coordination.k8s.io], resources: [leases], verbs: ["*"]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: leader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: leader}
subjects: [{kind: ServiceAccount, name: default}]
`
)

// writeEverything writes the files that the configuration everything names.
func writeEverything(t *testing.T, p harness.Postern, named func(string) string) {
	t.Helper()
	must.Succeed(t, os.CopyFS(filepath.Join(p.Dir, "team"), os.DirFS(sandboxtest.Repository(t, "examples", "policies"))))
	must.Succeed(t, os.CopyFS(filepath.Join(p.Dir, "hosts"), os.DirFS("testdata/policies")))
	p.WriteFile(t, "platform.yaml", named(platform))
}

func newFullSite(t *testing.T) site {
	t.Helper()
	s := newSite(t, everything)
	writeEverything(t, s.Postern, s.named)
	sandboxtest.Cleanup(t, func(ctx context.Context) error {
		definitions := kubeclient.Resource{Group: "apiextensions.k8s.io", Version: "v1", Plural: "customresourcedefinitions"}
		return kubeclient.For[*unstructured.Unstructured](s.Cluster.Client, definitions).
			Delete(ctx, s.named("octopi.MODULE.example.com"), kubeclient.DeleteOptions{})
	})
	must.Succeed(t, create(t.Context(), s.Cluster.Client, s.named("{apiVersion: v1, kind: Namespace, metadata: {name: MODULE-runs}}")))
	s.removeNamespace(t, s.name+"-runs")
	s.applyManifests(t)
	return s
}

func (s site) removeNamespace(t *testing.T, name string) {
	sandboxtest.Cleanup(t, func(ctx context.Context) error {
		return kubeclient.For[*corev1.Namespace](s.Cluster.Client, kubeclient.Namespaces).Delete(ctx, name, kubeclient.DeleteOptions{})
	})
}

type environment struct{ ID, Namespace, Status, Reason string }

func provision(t *testing.T, api harness.Endpoint, blueprint string, files map[string]string) (made environment) {
	t.Helper()
	reply := api.Call(t, http.MethodPost, environments, map[string]any{
		"blueprint": blueprint, "repo": "acme/" + sandboxtest.Unique("shop"), "pr": 12, "sha": "8202758", "files": files,
	})
	if reply.Status/100 != 2 {
		t.Fatal(reply)
	}
	reply.Decode(t, &made)
	return made
}

// awaitStatus calls between before each look.
func awaitStatus(t *testing.T, api harness.Endpoint, id, want string, between ...func()) {
	t.Helper()
	sandboxtest.Eventually(t, func() error {
		for _, step := range between {
			step()
		}
		var got environment
		api.Call(t, http.MethodGet, environments+"/"+id, nil).Expect(t, http.StatusOK).Decode(t, &got)
		if got.Status == "failed" {
			t.Fatalf("%s has failed: %s", id, got.Reason)
		}
		if got.Status != want {
			return fmt.Errorf("%s is %s (%s), want %s", id, got.Status, got.Reason, want)
		}
		return nil
	})
}

func exampleApp(t *testing.T) map[string]string {
	files := map[string]string{}
	for _, name := range []string{"cache.yaml", "migrate.yaml", "web.yaml"} {
		files[name] = readFile(t, sandboxtest.Repository(t, "examples", "app", name))
	}
	return files
}

func expectHealthy(t *testing.T, pods ...pod) {
	t.Helper()
	for _, p := range pods {
		var doctor struct{ OK bool }
		reply := p.Call(t, http.MethodGet, "/v1/doctor", nil).Expect(t, http.StatusOK)
		if reply.Decode(t, &doctor); !doctor.OK {
			t.Errorf("doctor: %s", reply)
		}
		sandboxtest.Eventually(t, func() error { return p.health(t, "ok") })
	}
}

func (p pod) health(t *testing.T, want string) error {
	var health struct{ Status string }
	reply := p.Call(t, http.MethodGet, "/healthz", nil)
	if reply.Decode(t, &health); health.Status != want {
		return fmt.Errorf("want %s, got %s", want, reply)
	}
	return nil
}

func TestTheManifestsGiveEnoughRights(t *testing.T) {
	t.Parallel()
	s := newFullSite(t)
	must.Succeed(t, create(t.Context(), s.Cluster.Client,
		"{apiVersion: v1, kind: Secret, metadata: {name: pull, namespace: "+s.system+"}, stringData: {a: b}}"))
	admission, provisioner := s.startAdmission(t, 1)[0], s.startPod(t, s.name+"-provisioner")
	namespace := s.judgedNamespace(t)

	t.Run("a pod is mutated", func(t *testing.T) {
		admitted, err := s.tryPod(t.Context(), namespace, false)
		if err != nil || admitted.Labels["example.com/team"] != "unknown" {
			t.Errorf("got %v, with %v", err, admitted)
		}
	})
	t.Run("a policy reads its inventory", func(t *testing.T) {
		ingress := s.named("{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web, namespace: %s}, " +
			"spec: {rules: [{host: MODULE.example.com}]}}")
		must.Succeed(t, create(t.Context(), s.Cluster.Client, fmt.Sprintf(ingress, s.Cluster.Namespace(t))))
		sandboxtest.Eventually(t, func() error {
			return refusal(create(t.Context(), s.Cluster.Client.DryRun(), fmt.Sprintf(ingress, namespace)),
				"example.com is taken {{ and braces stay }}")
		})
	})
	t.Run("a job reaches its runner", func(t *testing.T) {
		runner, port := harness.New(t), sandboxtest.FreePort(t)
		runner.Binary = harness.Build(t, "examples/runner")
		must.Succeed(t, runner.Start(t, "-listen", loopback.Address(port)).Await(t.Context(), loopback.Listening(port)))
		s.Cluster.Route(t, s.name+"-runs", 8080, port)
		sandboxtest.Eventually(t, func() error {
			reply := provisioner.Call(t, http.MethodPost, "/v1/runs/one/jobs", `{"jobId": "a", "kind": "words", "text": "a b"}`)
			if reply.Status != http.StatusOK {
				return fmt.Errorf("%s", reply)
			}
			return nil
		})
		if reply := provisioner.Call(t, http.MethodDelete, "/v1/runs/one", nil); reply.Status/100 != 2 {
			t.Error(reply)
		}
	})
	lifetime := func(t *testing.T, blueprint string, files map[string]string) {
		t.Parallel()
		made := provision(t, provisioner.Endpoint, blueprint, files)
		awaitStatus(t, provisioner.Endpoint, made.ID, "ready")
		pods, err := kubeclient.For[*corev1.Pod](s.Cluster.Client, kubeclient.Pods).In(made.Namespace).
			Collect(t.Context(), kubeclient.ListOptions{LabelSelector: "!example.com/team"})
		if err != nil || len(pods) > 0 {
			t.Errorf("%d pods did not pass the mutating webhook (%v)", len(pods), err)
		}
		provisioner.Call(t, http.MethodDelete, environments+"/"+made.ID, nil).Expect(t, http.StatusAccepted)
		awaitStatus(t, provisioner.Endpoint, made.ID, "torn_down")
	}
	t.Run("an environment comes and goes", func(t *testing.T) {
		t.Run("with a stack, a quota and a Role", func(t *testing.T) {
			files := exampleApp(t)
			maps.Copy(files, map[string]string{"extras.yaml": s.named(extras)})
			lifetime(t, "shop", files)
		})
		t.Run("microservices-demo", func(t *testing.T) {
			lifetime(t, "", map[string]string{
				"all.yaml": readFile(t, sandboxtest.SharedFile(t, "manifests/microservices-demo/release/kubernetes-manifests.yaml")),
			})
		})
	})
	provisioner.Call(t, http.MethodPost, "/v1/tick", nil).Expect(t, http.StatusOK, `"ok":true`)
	provisioner.Call(t, http.MethodGet, "/v1/stacks", nil).Expect(t, http.StatusOK, "octopi")
	expectHealthy(t, admission, provisioner)
}

// A module's definition and an unscoped webhook would disturb other tests, so this one has a cluster of its own.
func TestAModuleWithAWatcher(t *testing.T) {
	t.Parallel()
	cluster, _ := sandboxtest.Private(t)
	s := siteOf(harness.New(t).On(cluster, "webapps"))
	s.Binary = harness.Build(t, "examples/operator")
	s.WriteFile(t, "postern.yaml", "defaultBlueprint: {allowedKinds: [WebApp.example.com]}\nignoredNamespaces: [legacy-*, vendor]\n"+
		"policies: [builtin:baseline, leases.rego]")
	s.WriteFile(t, "leases.rego",
		"# METADATA\n# custom: {match: {groups: [coordination.k8s.io], kinds: [Lease]}}\npackage leases\ndeny contains \"no\" if false")
	s.applyManifests(t)

	t.Run("while admission is down, what the cluster needs still works", func(t *testing.T) {
		sandboxtest.Eventually(t, func() error {
			_, err := s.tryPod(t.Context(), "default", false)
			return refusal(err, "failed calling webhook")
		})
		for _, name := range []string{"legacy-shop", "vendor"} {
			must.Succeed(t, create(t.Context(), cluster.Client, "{apiVersion: v1, kind: Namespace, metadata: {name: "+name+"}}"))
		}
		for _, namespace := range []string{"kube-system", s.system, "legacy-shop", "vendor"} {
			sandboxtest.Eventually(t, func() error { // until the namespace has its default account
				_, err := s.tryPod(t.Context(), namespace, true)
				return err
			})
		}
		_, err := kubeclient.For[*coordinationv1.Lease](cluster.Client, kubeclient.Leases).In("default").
			Create(t.Context(), &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: "leader"}})
		must.Succeed(t, err)
	})

	admission, watcher, namespace := s.startAdmission(t, 1)[0], s.startPod(t, "webapps-watcher"), s.judgedNamespace(t)
	webApp := "{apiVersion: example.com/v1, kind: WebApp, metadata: {name: shop, namespace: " + namespace +
		"}, spec: {image: 'example.com/shop:%s'}}"
	must.Succeed(t, refusal(create(t.Context(), cluster.Client, fmt.Sprintf(webApp, "latest")), "name a version"))
	must.Succeed(t, create(t.Context(), cluster.Client, fmt.Sprintf(webApp, "1")))
	kubectl := tool(t, s.Postern, programs.Kubectl)
	kubectl.Run(t, "wait", "webapp/shop", "--namespace", namespace, "--for=jsonpath={.status.phase}=Ready", "--timeout=2m").Expect(t, 0)
	kubectl.Run(t, "delete", "webapp/shop", "--namespace", namespace, "--timeout=2m").Expect(t, 0)

	// The provisioner runs the capability itself, with its own rights, before it writes anything.
	provisioner := s.startPod(t, "webapps-provisioner")
	provisioner.Call(t, http.MethodPost, environments, map[string]any{
		"key": "shop", "files": map[string]string{
			"a.yaml": "{apiVersion: example.com/v1, kind: WebApp, metadata: {name: shop}, spec: {image: 'example.com/shop:latest'}}",
		},
	}).Expect(t, http.StatusForbidden, "name a version")
	expectHealthy(t, admission, watcher, provisioner)

	s.Run(t, "uninstall").Expect(t, 0, "keep    CustomResourceDefinition/webapps.example.com")
	s.Run(t, "uninstall", "--purge").Expect(t, 0, "delete  CustomResourceDefinition/webapps.example.com", "delete  Namespace/webapps-store")
}
