package policies_test

import (
	"strings"
	"testing"

	"postern.dev/postern/policies/kyverno/importer"
	"postern.dev/postern/tests/harness"
)

// Kyverno's controller does not run here: the test defines its kinds, as its install would, on the real apiserver.
var kyvernoKinds = definition("kyverno.io", "v1", "ClusterPolicy", "clusterpolicies", "Cluster") +
	definition("policies.kyverno.io", "v1", "ValidatingPolicy", "validatingpolicies", "Cluster") +
	definition("policies.kyverno.io", "v1", "GeneratingPolicy", "generatingpolicies", "Cluster") +
	definition("policies.kyverno.io", "v1", "PolicyException", "policyexceptions", "Namespaced") +
	definition("kyverno.example.com", "v1", "DNSEntry", "dnsentries", "Namespaced")

const kyvernoObjects = `
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: registered}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]}
  variables: [{name: entries, expression: "resource.List('kyverno.example.com/v1', 'dnsentries', request.namespace).items"}]
  validations:
  - expression: variables.entries.exists(entry, entry.metadata.name == object.metadata.name)
    messageExpression: object.metadata.name + ' is not registered'
status: {ready: true}
---
apiVersion: policies.kyverno.io/v1
kind: PolicyException
metadata: {name: legacy}
spec:
  policyRefs: [{name: registered, kind: ValidatingPolicy}]
  matchConditions: [{name: legacy, expression: "object.metadata.name in ['legacy', 'kube-root-ca.crt']"}]
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: mixed}
spec:
  rules:
  - {name: old, match: {resources: {kinds: [Pod]}}, validate: {pattern: {metadata: {name: "?*"}}}}
  - {name: new, match: {resources: {kinds: [Pod]}}, validate: {cel: {expressions: [{expression: "true"}]}}}
---
{apiVersion: policies.kyverno.io/v1, kind: GeneratingPolicy, metadata: {name: copies}, spec: {}}
---
{apiVersion: kyverno.example.com/v1, kind: DNSEntry, metadata: {name: known}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: known}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: legacy}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: stray}}
`

func TestImportedKyvernoPoliciesReadTheCluster(t *testing.T) {
	t.Parallel()
	p := harness.OnCluster(t)
	namespace := p.Cluster.Namespace(t)
	apply(t, p.Cluster, namespace, kyvernoKinds+kyvernoObjects)

	var got importer.Import
	p.Run(t, "import", "kyverno", "--out", "policies", "-o", "json").Expect(t, 0).Decode(t, &got)
	var skipped []string
	for _, remark := range got.Skipped {
		skipped = append(skipped, remark.Name+": "+remark.Reason)
	}
	sameText(t, `mixed: rule old: validate.pattern is a pattern, and Postern runs only validate.cel
copies: Postern does not generate objects from policies; write a capability`, strings.Join(skipped, "\n"))
	if got.Policies != 2 || got.Exceptions != 1 {
		t.Errorf("took %d policies and %d exceptions, want 2 and 1", got.Policies, got.Exceptions)
	}

	scan := p.Run(t, "scan", "--policies", "policies", "-n", namespace).Expect(t, 1, "stray is not registered")
	if strings.Count(scan.Stdout, "is not registered") != 1 {
		t.Errorf("only one ConfigMap is neither registered nor excused:\n%s", scan)
	}
}
