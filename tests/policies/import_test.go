package policies_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/policies/gatekeeper/importer"
	"postern.dev/postern/policies/imported"
	"postern.dev/postern/tests/harness"
)

// Gatekeeper's controller does not run here: the test defines its kinds, as that would, on the real apiserver.
var gatekeeperKinds = definition("templates.gatekeeper.sh", "v1", "ConstraintTemplate", "constrainttemplates", "Cluster") +
	definition("constraints.gatekeeper.sh", "v1beta1", "NeedsLabel", "needslabel", "Cluster") +
	definition("constraints.gatekeeper.sh", "v1beta1", "OnlyCEL", "onlycel", "Cluster") +
	definition("config.gatekeeper.sh", "v1alpha1", "Config", "configs", "Namespaced") +
	definition("mutations.gatekeeper.sh", "v1", "Assign", "assign", "Cluster")

const gatekeeperObjects = `
---
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: onlycel}
spec:
  crd: {spec: {names: {kind: OnlyCEL}}}
  targets:
  - target: admission.k8s.gatekeeper.sh
    code: [{engine: K8sNativeValidation, source: {validations: []}}]
---
{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: OnlyCEL, metadata: {name: orphan}}
---
{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: NeedsLabel, metadata: {name: odd}, spec: {enforcementAction: shout}}
---
{apiVersion: mutations.gatekeeper.sh/v1, kind: Assign, metadata: {name: pull}, spec: {location: spec.dnsPolicy}}
---
apiVersion: config.gatekeeper.sh/v1alpha1
kind: Config
metadata: {name: config}
spec: {match: [{excludedNamespaces: [legacy-*], processes: ["*"]}]}
`

// It has no rules, so it is never called.
const gatekeeperWebhook = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: gatekeeper}
webhooks:
- name: validation.gatekeeper.sh
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {url: "https://127.0.0.1:1"}
  objectSelector: {matchLabels: {judged: "true"}}
  namespaceSelector:
    matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-public]}]
`

func TestImportGatekeeper(t *testing.T) {
	t.Parallel()
	p := harness.OnCluster(t)
	p.Run(t, "import", "gatekeeper", "--out", "policies").Expect(t, 1, "has no ConstraintTemplates")

	ignored := p.Cluster.Namespace(t, map[string]string{"admission.gatekeeper.sh/ignore": "true"})
	apply(t, p.Cluster, ignored,
		gatekeeperKinds+"---"+ownerTemplate+"---"+ownerConstraint("Pod")+"status: {totalViolations: 3}"+gatekeeperObjects)
	var got importer.Import
	p.Run(t, "import", "gatekeeper", "--out", "policies", "-o", "json").Expect(t, 0).Decode(t, &got)
	skipped := []imported.Remark{
		{Kind: "Assign", Name: "pull", Reason: "assign: it needs exactly one of value, fromMetadata and externalData"},
		{Kind: "ConstraintTemplate", Name: "onlycel", Reason: "spec.targets[0].code[0].source: it has no validations"},
		{Kind: "NeedsLabel", Name: "odd", Reason: `enforcementAction: "shout" is not deny, warn, dryrun or scoped`},
		{Kind: "OnlyCEL", Name: "orphan", Reason: "its template is missing or was not taken"},
	}
	if diff := cmp.Diff(skipped, got.Skipped); diff != "" || got.Templates != 1 || got.Constraints != 1 {
		t.Errorf("got %+v:\n%s", got, diff)
	}
	if len(got.Uncovered) != 2 || !strings.Contains(got.Uncovered[1].Reason, "--cover-kube-system") {
		t.Errorf("it says that these are no longer covered: %v", got.Uncovered)
	}
	folder := os.DirFS(filepath.Join(p.Dir, "policies"))
	written := string(must.Get(fs.ReadFile(folder, "needslabel/constraints.yaml"))(t))
	if strings.Contains(written, "status") || strings.Contains(written, "uid") {
		t.Errorf("what the cluster added was written too:\n%s", written)
	}

	p.Stdin = plainPod
	for namespace, code := range map[string]int{"shop": 1, "legacy-shop": 0, ignored: 0} {
		p.Run(t, "check", "-f", "-", "-n", namespace, "--policies", "policies").Expect(t, code)
	}
	p.Run(t, "import", "gatekeeper", "--out", "policies").Expect(t, 2, "is not empty")

	apply(t, p.Cluster, "", gatekeeperWebhook)
	p.Run(t, "import", "gatekeeper", "--out", "again").Expect(t, 0, "exempt namespaces: kube-public\n", "Not taken:", "its objectSelector",
		"\n  postern scan --policies again\n")

	p.On(p.Cluster.As(t, p.Cluster.Token(t, ignored, "default")), p.Module).Run(t, "import", "gatekeeper", "--out", "part").Expect(t, 3,
		"forbidden")
	if _, err := os.Stat(filepath.Join(p.Dir, "part")); err == nil {
		t.Error("an import that failed left a folder")
	}
}
