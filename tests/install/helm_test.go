package install_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/sandbox/child"
	"postern.dev/postern/internal/sandbox/loopback"
	"postern.dev/postern/internal/sandbox/programs"
	"postern.dev/postern/tests/harness"
)

const tuned = `
install:
  image: example.com/postern:1
  imagePullSecrets: [pull]
  namespaceLabels: {istio-injection: disabled, postern.dev/module: stolen}
  namespaceAnnotations: {owner: platform}
  webhooks:
    timeoutSeconds: 3
    failOpenNamespaces: [mesh]
    failClosedNamespaces: [shop, "123"]
    failurePolicy: Ignore
    reinvocationPolicy: Never
    namespaceSelector: {matchExpressions: [{key: team, operator: Exists}]}
  redis: {enabled: true, labels: {tier: cache}, annotations: {note: "yes"}}
  admission:
    replicas: 3
    port: 9443
    terminationGracePeriodSeconds: 0
    resources: {limits: {memory: 2Gi, cpu: 2}}
    labels: {tier: "1", postern.dev/module: stolen}
    annotations: {note: "{{ not a template }} <é>"}
    env: [{name: POSTERN_LISTEN, value: "0.0.0.0:8443"}, {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
    envFrom: [{configMapRef: {name: more}}]
    volumes: [{name: logs, emptyDir: {}}]
    volumeMounts: [{name: logs, mountPath: /logs}]
    nodeSelector: {pool: system}
    tolerations: [{key: system, operator: Exists}]
    affinity:
      nodeAffinity:
        preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {matchExpressions: [{key: a, operator: Exists}]}}]
    priorityClassName: system-cluster-critical
    podSecurityContext: {runAsUser: 1000680000}
    serviceAccountAnnotations: {eks.amazonaws.com/role-arn: a}
    rules: [{apiGroups: [""], resources: [nodes], verbs: [get]}]
  provisioner:
    replicas: 0
    environmentRules: [{apiGroups: [example.com], resources: [things], verbs: [get]}]
`

func TestTheChartRendersTheSameObjectsAsTheManifests(t *testing.T) {
	t.Parallel()
	authority, err := loopback.WriteCertificate(t.TempDir(), "authority")
	must.Succeed(t, err)
	for name, c := range map[string]struct{ main, configuration string }{
		"the defaults": {},
		"everything":   {configuration: everything + "forges: {hub: {kind: github, token: {env: HUB_TOKEN}}}" + tuned},
		"cert-manager": {configuration: "install: {certificate: {source: cert-manager}}"},
		"an issuer of the user's": {
			configuration: "install: {certificate: {source: cert-manager, issuerRef: {name: corp, kind: ClusterIssuer}}}",
		},
		"a Secret of the user's": {
			configuration: fmt.Sprintf("install: {certificate: {source: secret, secret: mine, caBundle: %q}}", authority.PEM),
		},
		"only the provisioner":    {configuration: "functions: [provision, status]"},
		"a module with a watcher": {main: "examples/operator", configuration: "name: postern"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, named := harness.New(t), strings.NewReplacer("MODULE", "postern").Replace
			if c.main != "" {
				p.Binary = harness.Build(t, c.main)
			}
			writeEverything(t, p, named)
			p.WriteFile(t, "postern.yaml", named(c.configuration))
			p.Run(t, "manifests", "--out", "deploy").Expect(t, 0)
			p.Run(t, "manifests", "--out", "chart", "--format", "helm").Expect(t, 0)
			manifests, helm := readFolder(t, p, "deploy"), tool(t, p, programs.Helm)

			helm.Run(t, "lint", "--strict", "chart").Expect(t, 0)
			secrets := p.WriteFile(t, "secrets.json", secretValues(t, manifests))
			rendered := parse(t, helm.Run(t, "template", "any", "chart", "--values", secrets).Expect(t, 0).Stdout)
			if diff := cmp.Diff(manifests.comparable(), rendered.comparable()); diff != "" {
				t.Errorf("(-manifests +chart):\n%s", diff)
			}
			// Helm prints objects in the order in which it writes them.
			confined := rendered.index("ValidatingAdmissionPolicyBinding/postern-provisioner")
			if confined < 0 || confined > rendered.index("ClusterRoleBinding/postern-provisioner") {
				t.Error("Helm would give the provisioner its rights before it is confined")
			}
		})
	}
}

// secretValues gives the chart the secrets that the manifests hold.
func secretValues(t *testing.T, manifests objects) string {
	values := map[string]string{}
	for key, value := range find[corev1.Secret](t, manifests, "Secret/postern-secrets").Data {
		values[key] = string(value)
	}
	if manifests.index("Secret/postern-webhook") >= 0 {
		values["webhookSecret"] = string(find[corev1.Secret](t, manifests, "Secret/postern-webhook").Data["webhookSecret"])
	}
	if manifests.index("Secret/postern-ca") >= 0 {
		authority := find[corev1.Secret](t, manifests, "Secret/postern-ca").Data
		values["caCert"], values["caKey"] = string(authority["tls.crt"]), string(authority["tls.key"])
	}
	encoded, err := json.Marshal(map[string]any{"secrets": values})
	must.Succeed(t, err)
	return string(encoded)
}

// comparable leaves out the one thing that only Helm needs: to be told to keep the namespaces.
func (o objects) comparable() map[apply.Ref]map[string]any {
	byRef := map[apply.Ref]map[string]any{}
	for _, object := range o {
		copied := object.DeepCopy()
		annotations := copied.GetAnnotations()
		if copied.GetKind() == "Namespace" && annotations["helm.sh/resource-policy"] == "keep" {
			unstructured.RemoveNestedField(copied.Object, "metadata", "annotations", "helm.sh/resource-policy")
			if len(annotations) == 1 {
				copied.SetAnnotations(nil)
			}
		}
		byRef[apply.RefOf(copied)] = copied.Object
	}
	return byRef
}

func TestTheChartDocumentsAndChecksItsValues(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	p.Run(t, "manifests", "--out", "chart", "--format", "helm").Expect(t, 0)
	lines := strings.Split(readFile(t, p.Dir, "chart", "values.yaml"), "\n")
	for _, key := range []string{"image: ", "  failurePolicy: auto", "  replicas: 2", "  tolerations: []", "  apiToken: "} {
		i := slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, key) })
		if i < 1 || !strings.Contains(lines[i-1], "# ") {
			t.Errorf("%q is not there, under a comment", key)
		}
	}
	helm := tool(t, p, programs.Helm)
	for value, want := range map[string]string{
		"admission.replica=1": "replica", "webhooks.failurePolicy=Open": "failurePolicy", "admission.replicas=two": "replicas",
	} {
		helm.Run(t, "template", "any", "chart", "--set", value).Expect(t, 1, "schema", want)
	}
	// Each of these would leave the webhooks with no answer.
	for value, want := range map[string]string{
		"admission.replicas=0":                           "at least 1",
		"certificate.source=secret,certificate.secret=a": "PEM text in certificate.caBundle",
		"certificate.secret=a":                           "goes with certificate.source secret",
		"secrets.caCert=a":                               "go together",
		"secrets.webhookSecret=Not/Plain":                "lower-case letters and digits",
	} {
		helm.Run(t, "template", "any", "chart", "--set", value).Expect(t, 1, want)
	}
}

func TestHelmInstallsAndUpgradesTheChart(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	s.Run(t, "manifests", "--out", "chart", "--format", "helm").Expect(t, 0)
	helm := tool(t, s.Postern, programs.Helm).With("HELM_NAMESPACE", s.Cluster.Namespace(t))
	// A test that fails halfway would leave the release behind.
	t.Cleanup(func() { _ = child.Run(context.Background(), helm.Command("uninstall", s.name, "--ignore-not-found")) })

	helm.Run(t, "install", s.name, "chart").Expect(t, 0, "To read the API token")
	s.startAdmission(t, 1)
	namespace, token, bundle := s.judgedNamespace(t), s.secret(t, "apiToken"), s.bundle(t)

	s.widenRules(t) // as admission does when a bundle comes to cover more, which must not make Helm conflict
	helm.Run(t, "upgrade", s.name, "chart", "--set", "redis.enabled=true").Expect(t, 0)
	_, err := s.tryPod(t.Context(), namespace, false)
	if err != nil || s.secret(t, "apiToken") != token || !slices.Equal(s.bundle(t), bundle) {
		t.Errorf("the upgrade did not keep the secrets (%v)", err)
	}
	s.Run(t, "uninstall").Expect(t, 1, "belongs to the Helm release "+s.name)
	helm.Run(t, "uninstall", s.name).Expect(t, 0)
	if left := s.run(t, "uninstall"); !slices.Equal(left, []string{"keep Namespace/MODULE-store", "keep Namespace/MODULE-system"}) {
		t.Errorf("left over: %q", left)
	}
}
