package bench_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	registration "postern.dev/postern/internal/admission/webhook"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/kube/object"
	"postern.dev/postern/internal/sandbox/child"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/tests/bench/results"
	"postern.dev/postern/tests/harness"
)

// BenchmarkBesideTheAPIServer has the same ValidatingAdmissionPolicies run in the apiserver, and in Postern as its webhook.
// Each way has a cluster of its own, which is first measured with no policy.
func BenchmarkBesideTheAPIServer(b *testing.B) {
	library := checkout(b, "KUBESCAPE_LIBRARY", "kubescape/cel-admission-library")
	names, policies := kubescapePodPolicies(b, library)

	native := newPodCreator(b)
	bare := native.cpuPerCreate(b)
	createAll(b, native.cluster, read(b, library, "configuration", "policy-configuration-definition.yaml")...)
	createAll(b, native.cluster, policies...)
	time.Sleep(5 * time.Second) // the apiserver takes policies up once a second, and nothing tells when it has
	theirWarnings := native.warnedBy(b, names)
	theirs := native.cpuPerCreate(b) - bare
	release := must.Get(native.cluster.Client.Version(b.Context()))(b).GitVersion
	native.stop()

	hooked := newPodCreator(b)
	bare = hooked.cpuPerCreate(b)
	hooked.callPostern(b, policies)
	if ourWarnings := hooked.warnedBy(b, names); !slices.Equal(theirWarnings, ourWarnings) {
		b.Fatalf("the warnings differ:\n%q\n%q", theirWarnings, ourWarnings)
	}
	ours := hooked.cpuPerCreate(b) - bare

	beside := comparison{
		peer: "The apiserver " + versionNumber.FindString(release), work: fmt.Sprintf("%d of Kubescape's CEL policies", len(names)),
	}
	beside.report(b, "apiserver-cpu", "CPU added to a pod's creation", results.Microseconds, theirs, ours)
}

// kubescapePodPolicies gives the policies that cover pods, each with a binding that warns, and their parameters.
func kubescapePodPolicies(b *testing.B, library string) (names []string, objects []*unstructured.Unstructured) {
	const binding = `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: %[1]s},
  spec: {policyName: %[1]s, validationActions: [Warn], paramRef: {name: %[2]s, parameterNotFoundAction: Deny}}}`

	objects = read(b, library, "test-resources", "default-control-configuration.yaml")
	parameters := objects[0].GetName()
	for _, file := range must.Get(filepath.Glob(filepath.Join(library, "controls", "*", "policy.yaml")))(b) {
		policy := read(b, file)[0]
		if coversPods(policy) {
			names = append(names, policy.GetName())
			objects = append(objects, policy, parse(b, "binding", fmt.Appendf(nil, binding, policy.GetName(), parameters))[0])
		}
	}
	return names, objects
}

func coversPods(policy *unstructured.Unstructured) bool {
	for _, rule := range object.Maps(policy.Object, "spec", "matchConstraints", "resourceRules") {
		if slices.Contains(object.List(rule, "resources"), "pods") {
			return true
		}
	}
	return false
}

// A podCreator sends dry runs of new pods, one at a time, to a cluster of its own.
type podCreator struct {
	cluster *sandboxtest.Cluster
	stop    func()
	pods    kubeclient.Collection[*unstructured.Unstructured]
	// servers are the processes whose CPU counts.
	servers  []*child.Process
	sent     int
	warnings []string
}

func newPodCreator(b *testing.B) *podCreator {
	cluster, controlPlane := sandboxtest.Private(b)
	creator := &podCreator{cluster: cluster, stop: controlPlane.Close, servers: []*child.Process{controlPlane.APIServer()}}
	config := cluster.Config
	config.OnWarning = func(text string) { creator.warnings = append(creator.warnings, text) }
	client := must.Get(kubeclient.New(config))(b).DryRun()
	creator.pods = kubeclient.For[*unstructured.Unstructured](client, kubeclient.Pods).In(metav1.NamespaceDefault)
	return creator
}

func (c *podCreator) callPostern(b *testing.B, policies []*unstructured.Unstructured) {
	postern := harness.New(b)
	gateway := postern.Serve(b, "--policies", filepath.Dir(postern.WriteFile(b, "policies/all.json", encode(b, policies))))
	external := registration.External{
		Name: "postern", Module: "postern", URL: gateway.URL, CABundle: gateway.Certificate.PEM,
		Validate: []admissionv1.RuleWithOperations{harness.Rule("", "pods")}, FailurePolicy: admissionv1.Fail,
	}
	must.Succeed(b, external.Apply(b.Context(), c.cluster.Client))
	c.servers = append(c.servers, gateway.Process)
	sandboxtest.Eventually(b, func() error {
		if c.create(b, 0) == "" {
			return errors.New("the apiserver does not call Postern yet")
		}
		return nil
	})
}

// create sends the nth of the family of pods, and gives its warnings.
func (c *podCreator) create(b *testing.B, n int) string {
	c.sent++
	c.warnings = nil
	unique := strconv.Itoa(c.sent)
	must.Get(c.pods.Create(b.Context(), parse(b, "pod", []byte(podManifest(n%podFamily, unique, unique)))[0]))(b)
	return strings.Join(c.warnings, "\n")
}

// warnedBy gives, for each pod of the family, the policies that its warnings name.
func (c *podCreator) warnedBy(b *testing.B, policies []string) (named []string) {
	for n := range podFamily {
		warnings := c.create(b, n)
		if warnings == "" {
			b.Fatal("a pod got no warning, so the policies are not in force")
		}
		silent := func(policy string) bool { return !strings.Contains(warnings, policy) }
		named = append(named, strings.Join(slices.DeleteFunc(slices.Clone(policies), silent), " "))
	}
	return named
}

// cpuPerCreate is in microseconds.
func (c *podCreator) cpuPerCreate(b *testing.B) float64 {
	const warmUp, measured = 4 * podFamily, 20 * podFamily
	cpuAfter := func(creates int) (total time.Duration) {
		for n := range creates {
			c.create(b, n)
		}
		for _, server := range c.servers {
			total += cpuTime(b, server)
		}
		return total
	}
	before := cpuAfter(warmUp)
	return float64((cpuAfter(measured) - before).Microseconds()) / measured
}
