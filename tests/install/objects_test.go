package install_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/programs"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/tests/harness"
)

// labelTemplate wants a label. PARAMETER is the name of the parameter that says which.
const labelTemplate = `
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: needslabel}
spec:
  crd: {spec: {names: {kind: NeedsLabel}, validation: {openAPIV3Schema: {type: object, properties: {PARAMETER: {type: string}}}}}}
  targets:
    - target: admission.k8s.gatekeeper.sh
      rego: |
        package needslabel
        violation[{"msg": msg}] {
          not input.review.object.metadata.labels[input.parameters.PARAMETER]
          msg := sprintf("it lacks the label %s", [input.parameters.PARAMETER])
        }
`

const labelConstraint = `
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: NeedsLabel
metadata: {name: owned}
spec:
  match: {namespaces: [shop, blog], kinds: [{apiGroups: [""], kinds: [ConfigMap]}]}
  parameters: {PARAMETER: owner}
`

const exceptionIn = `
apiVersion: postern.dev/v1
kind: Exception
metadata: {name: legacy, namespace: %s}
spec: {policies: [owned], match: {names: [%s]}, reason: It is old., expires: "2999-01-01"}
`

// applyInput has the apiserver do the work, which spares it its OpenAPI document.
var applyInput = strings.Fields("apply --server-side --force-conflicts --field-manager=test --validate=false --filename=-")

func withParameter(manifest, name string) string {
	return strings.ReplaceAll(manifest, "PARAMETER", name)
}

// kubectl runs a command on a manifest, and gives what it printed as its error if it fails.
func (s site) kubectl(t *testing.T, manifest string, args ...string) (string, error) {
	t.Helper()
	kubectl := tool(t, s.Postern, programs.Kubectl)
	kubectl.Stdin = manifest
	result := kubectl.Run(t, args...)
	if result.Code != 0 {
		return "", fmt.Errorf("%s", result)
	}
	return result.Stdout, nil
}

// apply tries again, as Argo CD does, since a kind may not be defined yet.
func (s site) apply(t *testing.T, manifest string) {
	t.Helper()
	sandboxtest.Eventually(t, func() error {
		_, err := s.kubectl(t, manifest, applyInput...)
		return err
	})
}

// awaitShown waits until the YAML that kubectl gets has every text.
func (s site) awaitShown(t *testing.T, what string, texts ...string) {
	t.Helper()
	sandboxtest.Eventually(t, func() error {
		shown, err := s.kubectl(t, "", append([]string{"get", "--output=yaml"}, strings.Fields(what)...)...)
		for _, text := range texts {
			if err == nil && !strings.Contains(strings.Join(strings.Fields(shown), " "), text) {
				return fmt.Errorf("want %q in\n%s", text, shown)
			}
		}
		return err
	})
}

// try makes a dry run of an object that has only a name.
func (s site) try(t *testing.T, kind, namespace, name string) error {
	manifest := fmt.Sprintf("{apiVersion: v1, kind: %s, metadata: {namespace: %s, name: %s}}", kind, namespace, name)
	return create(t.Context(), s.Cluster.Client.DryRun(), manifest)
}

func (s site) awaitRefusal(t *testing.T, kind, namespace, name, text string) {
	t.Helper()
	started := time.Now()
	sandboxtest.Eventually(t, func() error { return refusal(s.try(t, kind, namespace, name), text) })
	t.Logf("%q after %s", text, time.Since(started).Round(time.Millisecond))
}

func (s site) awaitAdmission(t *testing.T, kind, namespace, name string) {
	t.Helper()
	sandboxtest.Eventually(t, func() error { return s.try(t, kind, namespace, name) })
}

// privateSite has a cluster to itself, because definitions and policies are the whole cluster's.
func privateSite(t *testing.T) site {
	cluster, _ := sandboxtest.Private(t)
	s := siteOf(harness.New(t).On(cluster, "postern"))
	for _, name := range []string{"shop", "blog", "admins"} {
		must.Succeed(t, create(t.Context(), cluster.Client, "{apiVersion: v1, kind: Namespace, metadata: {name: "+name+"}}"))
	}
	return s
}

func TestPoliciesAreObjectsOfTheCluster(t *testing.T) {
	t.Parallel()
	s := privateSite(t)
	s.WriteFile(t, "postern.yaml", `
policies: ["cluster://"]
policy: {definitions: [gatekeeper, kyverno, reports], namespaces: [admins], timeout: 30s}
functions: [mutate, validate]
install: {webhooks: {timeoutSeconds: 30}}`)
	s.applyManifests(t)
	replicas := s.startAdmission(t, 2)

	t.Run("a template gets its kind, and every replica enforces its constraint", func(t *testing.T) {
		s.apply(t, withParameter(labelTemplate+"---"+labelConstraint, "label"))
		s.awaitRefusal(t, "ConfigMap", "shop", "a", "[owned] it lacks the label owner")
		for _, replica := range replicas {
			awaitVerdict(t, replica.Endpoint, "/v1/validate/"+s.secret(t, "webhookSecret"), "it lacks the label owner")
		}
		s.awaitShown(t, "constrainttemplate needslabel", "created: true")
		s.awaitShown(t, "constraints", "enforced: true id: postern observedGeneration: 1")
		s.awaitShown(t, "customresourcedefinition policyreports.wgpolicyk8s.io", "postern.dev/defined-by: postern")
	})
	t.Run("a broken object is refused", func(t *testing.T) {
		for want, manifest := range map[string]string{
			"line 3: undefined function nothing": withParameter(strings.Replace(labelTemplate, "not input", "nothing(1); not input", 1), "label"),
			"lable":                              withParameter(labelConstraint, "lable"),
			"it needs a reason":                  strings.Replace(fmt.Sprintf(exceptionIn, "shop", "a"), "reason: It is old.,", "", 1),
			"must be in gatekeeper-system":       "{apiVersion: config.gatekeeper.sh/v1alpha1, kind: Config, metadata: {name: c, namespace: shop}}",
		} {
			_, err := s.kubectl(t, "---\n"+manifest, applyInput...)
			must.Succeed(t, refusal(err, "[valid-policy]"))
			must.Succeed(t, refusal(err, want))
		}
	})
	t.Run("a template that its constraint does not fit shows why, and its last good version serves", func(t *testing.T) {
		s.apply(t, withParameter(labelTemplate, "key"))
		s.awaitShown(t, "constrainttemplate needslabel", "code: ingest_error", "NeedsLabel owned")
		must.Succeed(t, refusal(s.try(t, "ConfigMap", "shop", "a"), "it lacks the label owner"))
		s.awaitShown(t, "configmap postern-last-good-policies --namespace postern-system", "input.parameters.label")
		awaitVerdict(t, s.startPod(t, s.name).Endpoint, "/v1/validate/"+s.secret(t, "webhookSecret"), "it lacks the label owner")

		s.apply(t, strings.Replace(withParameter(labelConstraint, "key"), "key: owner", "key: team", 1))
		s.awaitRefusal(t, "ConfigMap", "shop", "a", "it lacks the label team")
	})
	t.Run("an exception reaches only its own namespace, unless that is trusted", func(t *testing.T) {
		s.apply(t, fmt.Sprintf(exceptionIn+"---"+exceptionIn, "shop", "old", "admins", "older"))
		s.awaitAdmission(t, "ConfigMap", "shop", "old")
		s.awaitAdmission(t, "ConfigMap", "blog", "older")
		must.Succeed(t, refusal(s.try(t, "ConfigMap", "blog", "old"), "[owned]"))
		s.awaitShown(t, "exception legacy --namespace shop", `status: "True" type: Ready`)
	})
	t.Run("Kyverno's policies and kube-mgmt's ConfigMaps bring their webhook rules, and get their status", func(t *testing.T) {
		s.apply(t, readFile(t, "testdata/objects/others.yaml"))
		s.awaitRefusal(t, "ServiceAccount", "shop", "root", "no root account")
		s.awaitRefusal(t, "LimitRange", "blog", "a", "no limit ranges")
		s.awaitRefusal(t, "ResourceQuota", "shop", "a", "no quotas")
		must.Succeed(t, s.try(t, "ServiceAccount", "blog", "root"))

		s.awaitShown(t, "policy.kyverno.io accounts --namespace shop", `message: Ready observedGeneration: 1 reason: Succeeded status: "True"`)
		s.awaitShown(t, "validatingpolicy ranges", "ready: true")
		s.awaitShown(t, "configmap quotas --namespace admins", `kube-mgmt-status: '{"status":"ok"}'`)
	})
	t.Run("a status names the rights that are missing, until an install grants them", func(t *testing.T) {
		s.awaitShown(t, "validatingpolicy reads-services", "Postern lacks: list services, watch services", "ready: false")
		s.awaitShown(t, "configmap shells --namespace admins", "Postern lacks: get pods")
		s.awaitShown(t, "validatingpolicy background-only", "ready: true")
		s.Run(t, "install").Expect(t, 0)
		s.awaitShown(t, "validatingpolicy reads-services", "ready: true")
	})
	t.Run("a scan runs the apiserver's own policy", func(t *testing.T) {
		s.Run(t, "scan").Expect(t, 1, "the apiserver wants no blog")
		rules := must.Get(s.kubectl(t, "", "get", "validatingwebhookconfiguration", "postern", "--output=yaml"))(t)
		if strings.Contains(rules, "- namespaces\n") {
			t.Errorf("admission is asked about namespaces:\n%s", rules)
		}
	})
	t.Run("on Lambda, Redis spares an instance the reading", func(t *testing.T) { expectLambdaToShareObjects(t, s) })
	t.Run("deleting a template ends its constraints, and uninstalling leaves the policies", func(t *testing.T) {
		must.Get(s.kubectl(t, "", "delete", "constrainttemplate", "needslabel"))(t)
		s.awaitAdmission(t, "ConfigMap", "shop", "a")
		s.Run(t, "uninstall", "--purge").Expect(t, 0)
		s.awaitShown(t, "validatingpolicy ranges", "name: ranges")
	})
}

func expectLambdaToShareObjects(t *testing.T, s site) {
	function := s.With("POSTERN_CONFIG", s.WriteFile(t, "lambda.yaml", `{policies: ["cluster://"], functions: [validate]}`)).
		With("POSTERN_REDIS", sandboxtest.Redis(t).URL)
	first := function.Lambda(t)
	awaitVerdict(t, first.Endpoint, first.WebhookPath("validate"), "it lacks the label team")

	// This account may read nothing, so the instance starts only if it finds the objects in Redis.
	nobody := s.Cluster.As(t, s.Cluster.Token(t, "shop", "default"))
	second := function.With("KUBECONFIG", nobody.Kubeconfig).Lambda(t)
	sandboxtest.Eventually(t, func() error {
		first.Invoke(t, json.RawMessage(`{"detail-type": "Scheduled Event"}`))
		return verdict(t, second.Endpoint, second.WebhookPath("validate"), "it lacks the label team")
	})

	s.apply(t, strings.Replace(withParameter(labelConstraint, "key"), "key: owner", "key: tier", 1))
	awaitVerdict(t, first.Endpoint, first.WebhookPath("validate"), "it lacks the label tier")
}

func awaitVerdict(t *testing.T, endpoint harness.Endpoint, path, text string) {
	t.Helper()
	sandboxtest.Eventually(t, func() error { return verdict(t, endpoint, path, text) })
}

// verdict is nil if the answer about a ConfigMap with no labels has the text.
func verdict(t *testing.T, endpoint harness.Endpoint, path, text string) error {
	reply, err := endpoint.Try(t, http.MethodPost, path, `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
		"request": {"uid": "1", "operation": "CREATE", "namespace": "shop", "name": "a",
			"kind": {"version": "v1", "kind": "ConfigMap"}, "resource": {"version": "v1", "resource": "configmaps"},
			"object": {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "namespace": "shop"}}}}`)
	if err == nil && !strings.Contains(reply.Body, text) {
		return fmt.Errorf("want %q, got %s", text, reply)
	}
	return err
}
