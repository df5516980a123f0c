package policies_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/policies/kubernetes"
	"postern.dev/postern/policies/kubernetes/importer"
	"postern.dev/postern/tests/harness"
)

// These are ServiceAccounts because the apiserver always watches those. Its watch on ConfigMaps stops for good
// when the last policy that takes them as parameters is deleted.
const colourParameters = `
{apiVersion: v1, kind: ServiceAccount, metadata: {name: red, labels: {forbids: colour}}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: blue, labels: {forbids: colour}}}
`

// lastCase is written after the others, so the apiserver has taken them all up once it enforces this.
var lastCase = map[string]admissionCase{
	kubernetes.Validating: {
		Name: "last", Requests: []admissionRequest{{Want: "failed expression"}},
		Policies: []map[string]any{{"validations": []any{map[string]any{"expression": "false"}}}},
	},
	kubernetes.Mutating: {
		Name: "last", Requests: []admissionRequest{{Want: `"taken":"up"`}},
		Policies: []map[string]any{{"mutations": []any{map[string]any{
			"patchType": "ApplyConfiguration", "applyConfiguration": map[string]any{"expression": "Object{data: {'taken': 'up'}}"},
		}}}},
	},
}

func TestValidatingAdmissionPoliciesActAsInTheApiserver(t *testing.T) {
	t.Parallel()
	compareWithApiserver(t, kubernetes.Validating, "testdata/kubernetes/validating.yaml")
}

func TestMutatingAdmissionPoliciesActAsInTheApiserver(t *testing.T) {
	t.Parallel()
	compareWithApiserver(t, kubernetes.Mutating, "testdata/kubernetes/mutating.yaml")
}

// compareWithApiserver has the apiserver enforce some policies in one namespace, and call Postern with the same in another.
func compareWithApiserver(t *testing.T, kind, file string) {
	p := harness.OnCluster(t)
	gold, native := map[string]string{"tier": "gold"}, map[string]string{"native": string(p.Module)}
	theirs, ours := p.Cluster.Namespace(t, gold, native), p.Cluster.Namespace(t, gold, p.Module.Labels())
	apply(t, p.Cluster, theirs, colourParameters)
	apply(t, p.Cluster, ours, colourParameters)

	cases := append(readAdmissionCases(t, file), lastCase[kind])
	apiVersion := servedVersion(t, p.Cluster, kind)
	for _, c := range cases {
		apply(t, p.Cluster, "", c.manifests(t, apiVersion, kind, string(p.Module), native))
		p.WriteFile(t, "policies/"+c.Name+".yaml", c.manifests(t, apiVersion, kind, string(p.Module), gold))
	}
	everyWrite, autoscalers := harness.Rule("", "configmaps", "pods", "secrets"), harness.Rule("autoscaling", "horizontalpodautoscalers")
	everyWrite.Operations = []admissionv1.OperationType{admissionv1.OperationAll}
	autoscalers.APIVersions = []string{"v1"}
	p.Serve(t, "--policies", "policies").Register(t, everyWrite, autoscalers)

	for _, c := range slices.Backward(cases) {
		for i, request := range c.Requests {
			var want string
			sandboxtest.Eventually(t, func() error {
				want = c.answer(t, p.Cluster, theirs, i)
				// A policy's parameters reach the apiserver a moment after the policy.
				if c.Name == "last" && !strings.Contains(want, request.Want) || strings.Contains(want, "not yet synced") {
					return fmt.Errorf("the apiserver still answers %s", want)
				}
				return nil
			})
			if !strings.Contains(want, request.Want) {
				t.Errorf("%s, request %d: the apiserver's answer lacks %q:\n%s", c.Name, i, request.Want, want)
			}
			if got := c.answer(t, p.Cluster, ours, i); got != want {
				t.Errorf("%s, request %d:\nthe apiserver: %s\nPostern:       %s", c.Name, i, want, got)
			}
		}
	}
}

func servedVersion(t *testing.T, cluster *sandboxtest.Cluster, kind string) string {
	t.Helper()
	resources := must.Get(cluster.Client.Discover(t.Context()))(t).Resources
	i := slices.IndexFunc(resources, func(served kubeclient.Served) bool { return served.Kind == kind })
	if i < 0 {
		t.Fatalf("the sandbox does not serve %s", kind)
	}
	return resources[i].GroupVersionKind().GroupVersion().String()
}

// importedPolicies act only in the namespace NAME, which the cluster does not have.
const importedPolicies = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: NAME}
spec:
  paramKind: {apiVersion: v1, kind: ServiceAccount}
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: NAME}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  validations: [{expression: "object.metadata.name != params.metadata.labels.name", message: that name is taken}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: NAME}
spec: {policyName: NAME, validationActions: [Deny], paramRef: {name: taken, parameterNotFoundAction: Deny}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: NAME-orphan}
spec: {policyName: NAME-gone, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: NAME-generated
  ownerReferences: [{apiVersion: example.com/v1, kind: Template, name: labels, uid: "1"}]
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}
  validations: [{expression: "true"}]
`

func TestImportKubernetes(t *testing.T) {
	t.Parallel()
	p := harness.OnCluster(t)
	name := string(p.Module)
	apply(t, p.Cluster, "", strings.ReplaceAll(importedPolicies, "NAME", name))

	var got importer.Import
	p.Run(t, "import", "kubernetes", "--out", "policies", "-o", "json").Expect(t, 0).Decode(t, &got)
	var remarks []string
	for _, remark := range slices.Concat(got.Notes, got.Skipped) {
		if own, ours := strings.CutPrefix(remark.Name, name); ours { // other tests have policies in this cluster too
			remarks = append(remarks, own+": "+remark.Reason)
		}
	}
	sameText(t, `: its parameters (v1/ServiceAccount) stay in the cluster: give them to check with --inventory, or copy them here
-generated: it is generated from Template labels: import that instead
-orphan: its policy is missing`, strings.Join(remarks, "\n"))

	p.Stdin = plainPod
	p.WriteFile(t, "taken.yaml", "{apiVersion: v1, kind: ServiceAccount, metadata: {name: taken, labels: {name: plain}}}")
	check := []string{"check", "-f", "-", "-n", name, "--policies", "policies/validating/" + name + ".yaml"}
	p.Run(t, check...).Expect(t, 1, "no params found")
	p.Run(t, append(check, "--inventory", "taken.yaml")...).Expect(t, 1, "that name is taken")
	p.Run(t, "import", "kubernetes", "--out", "policies").Expect(t, 2, "is not empty")
	p.Run(t, "import", "kubernetes", "--out", "again").Expect(t, 0, "Next, ", "\n  postern scan --policies again\n")
}
