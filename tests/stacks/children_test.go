package stacks_test

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/sandbox/node"
	"postern.dev/postern/internal/sandbox/programs"
	"postern.dev/postern/internal/sandbox/sandboxtest"
)

// asProvisioner installs the rights that postern.yaml calls for, with the policy that confines them, and takes them on.
func (u user) asProvisioner() user {
	t, name := u.t, string(u.Module)
	u.Run(t, "manifests", "--out", "deploy").Expect(t, 0)
	kubectl := u.Postern
	kubectl.Binary = sandboxtest.Program(t, programs.Kubectl)
	kubectl.Run(t, "apply", "-f", "deploy/00-namespaces.yaml", "-f", "deploy/20-rbac.yaml",
		"-f", "deploy/30-confinement.yaml", "-f", "deploy/35-provisioner-bindings.yaml").Expect(t, 0)

	system, account := u.Module.SystemNamespace(), name+"-provisioner"
	u.Postern = u.With("KUBECONFIG", u.Cluster.As(t, u.Cluster.Token(t, system, account)).Kubeconfig).
		With("POSTERN_NAMESPACE_ROLE", name+"-environment").
		With("POSTERN_NAMESPACE_ROLE_SUBJECT", "system:serviceaccount:"+system+":"+account)
	return u
}

func (u user) expectGone(apiVersion, kind, namespace, name string) {
	u.t.Helper()
	if slices.ContainsFunc(u.list(apiVersion, kind, namespace), func(o *unstructured.Unstructured) bool { return o.GetName() == name }) {
		u.t.Errorf("%s/%s outlived the teardown", kind, name)
	}
}

func testAllowedChildren(u user) {
	t := u.t
	elsewhere := u.Cluster.Namespace(t)
	u.WriteFile(t, "platform/agent.yaml", definition("Agent", "image: string", "",
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: agent}}
    - id: worker
      template: {apiVersion: apps/v1, kind: Deployment, metadata: {name: agent, namespace: `+elsewhere+`},
        spec: {selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}},
          spec: {containers: [{name: main, image: "${schema.spec.image}"}]}}}}`))
	allow := func(children string) {
		u.WriteFile(t, "postern.yaml", "version: 1\nshared: [platform]\ndefaultBlueprint: {children: {"+children+"}}\n")
	}
	namespaces := "namespaces: [" + elsewhere + "]"
	both := namespaces + ", clusterKinds: [ClusterRole]"
	allow(both)
	u = u.asProvisioner()

	provision := func(children, image string, code int, texts ...string) {
		t.Helper()
		allow(children)
		u.Stdin = instance("Agent", "one", fmt.Sprintf("image: %q", image))
		u.Run(t, "provision", "-f", "-", "--key", "agent", "--wait").Expect(t, code, texts...)
	}
	provision(namespaces, "nginx", 1, "ClusterRole/agent at cluster scope", "children.clusterKinds")
	provision(both, "nginx", 0, "ready")
	provision(both, node.InvalidImage.Image(), 1, "Agent/one: Deployment/agent", "InvalidImageName")

	u.Run(t, "teardown", "--key", "agent", "--wait").Expect(t, 0)
	u.expectGone("rbac.authorization.k8s.io/v1", "ClusterRole", "", "agent")
	u.expectGone("apps/v1", "Deployment", elsewhere, "agent")
}

func testOwnNamespace(u user) {
	tenancy := func(file string) string {
		return sandboxtest.SharedFile(u.t, "manifests/kro-examples/examples/kubernetes/saas-multi-tenant", file)
	}
	u.WriteFile(u.t, "postern.yaml", fmt.Sprintf(`version: 1
shared: [%q, %q, %q]
defaultBlueprint:
  patches: [{kind: Tenant, merge: {spec: {tenantId: "{{ postern.namespace }}"}}}]
`, tenancy("tenant-rgd.yaml"), tenancy("tenant-environment-rgd.yaml"), tenancy("tenant-application-rgd.yaml")))
	u = u.asProvisioner()
	e := u.environment(0, "provision", "-f", tenancy("tenant-instance.yaml"), "--key", "tenant", "--wait")
	if deployments := u.list("apps/v1", "Deployment", e.Namespace); len(deployments) != 1 {
		u.t.Errorf("%s has %d Deployments", e.Namespace, len(deployments))
	}
	u.environment(0, "teardown", e.ID, "--wait")
	u.expectGone("v1", "Namespace", "", e.Namespace)
}
