package policies_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/tests/harness"
)

const (
	kubewardenPolicy = "{apiVersion: policies.kubewarden.io/v1, kind: ClusterAdmissionPolicy, metadata: {name: wasm}}"
	needsTeam        = `# METADATA
# custom:
#   match: {kinds: [Pod], excludedUserGroups: [platform]}
package team

deny contains "needs the label team" if not input.request.object.metadata.labels.team
`
)

func TestEveryCommandNamesWhatIsNotEnforced(t *testing.T) {
	t.Parallel()
	const named = "policies/other.yaml:1: not enforced: ClusterAdmissionPolicy wasm: it is a policy of Kubewarden"
	const warned = "warning: Exception"
	p := harness.OnCluster(t)
	p.Stdin = plainPod
	p.WriteFile(t, "policies/team.rego", needsTeam)
	p.WriteFile(t, "policies/team_test.rego", "package team_test\ntest_nothing if true")
	p.WriteFile(t, "policies/exception.yaml", exceptionUntil("2999-01-01"))
	p.Run(t, "check", "-f", "-", "--policies", "policies", "--as-group", "platform").Expect(t, 0, warned)
	p.Run(t, "bundle", "build", "policies").Expect(t, 0, warned)

	p.WriteFile(t, "policies/other.yaml", kubewardenPolicy)
	p.Run(t, "check", "-f", "-", "--policies", "policies").Expect(t, 2, named)
	p.Run(t, "test", "policies").Expect(t, 2, named, "1 passed")
	p.Run(t, "bundle", "build", "policies").Expect(t, 2, named)
	p.Run(t, "scan", "-n", p.Cluster.Namespace(t), "--policies", "policies").Expect(t, 2, named, "0 objects")

	gateway := p.Serve(t, "--policies", "policies")
	gateway.Call(t, http.MethodGet, "/readyz", nil).Expect(t, http.StatusOK, "degraded", "not enforced: policies/other.yaml:1")
	gateway.Call(t, http.MethodGet, "/v1/doctor", nil).Expect(t, http.StatusOK, `"ok":false`, named)
	gateway.Call(t, http.MethodGet, "/metrics", nil).Expect(t, http.StatusOK,
		`postern_policy_notices{level="unenforced"} 1`, `postern_policy_notices{level="warning"} 1`, "postern_policies 1")
}

func TestCheckShowsWhatAMutatorDoesToAWorkloadsPod(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	p.Stdin = fmt.Sprintf(plainDeployment, "web")
	p.WriteFile(t, "sidecar.rego", `# METADATA
# custom:
#   match: {kinds: [Pod]}
package sidecar

patch contains {"op": "add", "path": "/spec/containers/-", "value": {"name": "proxy", "image": "example.com/proxy:1"}}
`)
	arguments := []string{"check", "-f", "-", "--policies", "sidecar.rego"}
	p.Run(t, arguments...).Expect(t, 0, "[sidecar]", "--- the Pod of Deployment/default/web", "+    name: proxy", "1 mutated")
	p.Run(t, append(arguments, "-o", "json")...).Expect(t, 0, `"podPatch"`, `"mutated": 1`)
}

func TestScanJudgesWorkloadsByPodPolicies(t *testing.T) {
	t.Parallel()
	p := harness.OnCluster(t)
	namespace := p.Cluster.Namespace(t)
	p.WriteFile(t, "team.rego", needsTeam)
	adopted := strings.Replace(plainPod, "{name: plain}",
		"{name: plain, ownerReferences: [{apiVersion: example.com/v1, kind: Rollout, name: r, uid: u, controller: true}]}", 1)
	apply(t, p.Cluster, namespace, fmt.Sprintf(plainDeployment, "old")+"---"+adopted)

	arguments := []string{"scan", "-n", namespace, "--policies", "team.rego"}
	sandboxtest.Eventually(t, func() error {
		if result := p.Run(t, arguments...); !strings.Contains(result.Stdout, "4 objects: 3 denied") {
			return fmt.Errorf("want both Pods and the Deployment denied, and not its ReplicaSet, got %s", result)
		}
		return nil
	})
	p.Run(t, append(arguments, "--skip-owned")...).Expect(t, 1, "2 objects: 2 denied",
		"Deployment/"+namespace+"/old: [team]", "/plain: [team]")
}

func TestKubeSystemIsCoveredOnRequest(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	exempt := func(out string, flags ...string) bool {
		p.Run(t, append([]string{"manifests", "--out", out}, flags...)...).Expect(t, 0)
		return strings.Contains(string(must.Get(os.ReadFile(filepath.Join(p.Dir, out, "90-webhooks.yaml")))(t)), "- kube-system\n")
	}
	if byDefault, onRequest := exempt("a"), exempt("b", "--cover-kube-system"); !byDefault || onRequest {
		t.Errorf("the webhooks leave it out by default: %t, and on request: %t", byDefault, onRequest)
	}
}

func TestAnInstallMayReadTheParentsThatItsSelectorsTest(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	p.WriteFile(t, "scale.rego", `# METADATA
# custom:
#   match: {groups: [example.com], kinds: [Gadget], subresources: [scale], labels: {frozen: "true"}}
package frozen

deny contains "it is frozen"
`)
	p.Run(t, "manifests", "--out", "install", "--policies", "scale.rego").Expect(t, 0)
	roles := string(must.Get(os.ReadFile(filepath.Join(p.Dir, "install", "20-rbac.yaml")))(t))
	if !strings.Contains(strings.Join(strings.Fields(roles), " "), "- example.com resources: - gadgets verbs: - get") {
		t.Errorf("the roles are:\n%s", roles)
	}
}

func TestTestShowsRegosNoticesAndNoneOfAFixture(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	p.WriteFile(t, "all/typo.rego", "package typo\ndeny contains 1 if input.request.objet")
	p.WriteFile(t, "all/gator/template.yaml", `{apiVersion: templates.gatekeeper.sh/v1, kind: ConstraintTemplate, metadata: {name: never},
  spec: {crd: {spec: {names: {kind: Never}}},
    targets: [{target: admission.k8s.gatekeeper.sh, rego: "package never\nviolation[{\"msg\": \"no\"}] { true }"}]}}`)
	p.WriteFile(t, "all/gator/constraint.yaml", "{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: Never, metadata: {name: a}}")
	p.WriteFile(t, "all/gator/suite.yaml", `{apiVersion: test.gatekeeper.sh/v1alpha1, kind: Suite, tests: [{name: a, template: template.yaml,
  constraint: constraint.yaml, cases: [{name: a, object: ../object.yaml, assertions: [{violations: 1}]}]}]}`)
	p.WriteFile(t, "all/object.yaml", kubewardenPolicy)

	p.WriteFile(t, "all/kyverno/policy.yaml", `{apiVersion: policies.kyverno.io/v1, kind: ValidatingPolicy, metadata: {name: never},
  spec: {validationActions: [Deny], validations: [{expression: "false"}],
    matchConstraints: {resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], operations: [CREATE], resources: ["*"]}]}}}`)
	p.WriteFile(t, "all/kyverno/kyverno-test.yaml", `{apiVersion: cli.kyverno.io/v1alpha1, kind: Test, metadata: {name: a},
  policies: [policy.yaml], resources: [object.yaml], results: [{policy: never, resources: [wasm], result: fail}]}`)
	p.WriteFile(t, "all/kyverno/object.yaml", kubewardenPolicy)
	p.Run(t, "test", "./all/").Expect(t, 0, "2 passed", "typo.rego:2: warning: input.request.objet")

	p.WriteFile(t, "all/open.rego", "package open\nallow if input.request.name")
	p.Run(t, "test", "all").Expect(t, 2, "2 passed", "open.rego:2: not enforced")
}
