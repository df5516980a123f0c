package bench_test

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"postern.dev/postern/internal/admission/audit"
	"postern.dev/postern/internal/config/memory"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/internal/sandbox/apiproxy"
	"postern.dev/postern/internal/sandbox/child"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/tests/harness"
)

const (
	teams = 10
	// unownedOneIn is how many Ingresses there are for each that the audit has a finding on.
	unownedOneIn = 20
)

var ingresses = kubeclient.Resource{Group: "networking.k8s.io", Version: "v1", Kind: "Ingress", Plural: "ingresses", Namespaced: true}

// BenchmarkGrowthOfTheCluster measures the inventory and the audit on one cluster, since filling it is most of the time.
func BenchmarkGrowthOfTheCluster(b *testing.B) {
	cluster, _ := sandboxtest.Private(b)
	for team := range teams {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("team-", team)}}
		must.Get(kubeclient.For[*corev1.Namespace](cluster.Client, kubeclient.Namespaces).Create(b.Context(), namespace))(b)
	}
	definitions := kubeclient.CustomResourceDefinitions
	definition := parse(b, "reports", []byte(reportDefinition))[0]
	must.Get(kubeclient.For[*unstructured.Unstructured](cluster.Client, definitions).Create(b.Context(), definition))(b)

	created := 0
	atSizes(b, 10_000, func(b *testing.B, size int) {
		var writers errgroup.Group
		for writers.SetLimit(16); created < size; created++ {
			object := ingress(created)
			writers.Go(func() error {
				_, err := kubeclient.For[*networkingv1.Ingress](cluster.Client, ingresses).Create(b.Context(), object)
				return err
			})
		}
		must.Succeed(b, writers.Wait())

		for _, reader := range inventoryReaders {
			b.Run(reader.name, func(b *testing.B) { reader.measure(b, cluster) })
		}
		b.Run("Audit", func(b *testing.B) { measureAudit(b, cluster, size) })
	})
}

// ingress is about 700 bytes, as the apiserver lists it.
func ingress(n int) *networkingv1.Ingress {
	name := fmt.Sprint("web-", n)
	object := &networkingv1.Ingress{ObjectMeta: metav1.ObjectMeta{
		Name: name, Namespace: fmt.Sprint("team-", n%teams), Labels: map[string]string{"app": name, "owner": "shop"},
	}}
	if n/teams%unownedOneIn == 1 {
		delete(object.Labels, "owner")
	}
	backend := networkingv1.IngressServiceBackend{Name: name, Port: networkingv1.ServiceBackendPort{Number: 80}}
	paths := []networkingv1.HTTPIngressPath{
		{Path: "/", PathType: new(networkingv1.PathTypePrefix), Backend: networkingv1.IngressBackend{Service: &backend}},
	}
	object.Spec.Rules = []networkingv1.IngressRule{{Host: name + ".example.com"}}
	object.Spec.Rules[0].HTTP = &networkingv1.HTTPIngressRuleValue{Paths: paths}
	return object
}

// An inventoryReader is a policy that refuses [newIngress] for as long as team-0/web-0 has its host.
type inventoryReader struct {
	name, file, policy string
	reviews            int
	relists            bool
}

const (
	newIngress = `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {"uid": "u", "operation": "CREATE",
"kind": {"group": "networking.k8s.io", "version": "v1", "kind": "Ingress"}, "namespace": "team-0", "name": "new",
"resource": {"group": "networking.k8s.io", "version": "v1", "resource": "ingresses"}, "object": {"apiVersion": "networking.k8s.io/v1",
"kind": "Ingress", "metadata": {"name": "new", "namespace": "team-0"}, "spec": {"rules": [{"host": "web-0.example.com"}]}}}}`

	regoOnIngresses = "# METADATA\n# custom: {match: {kinds: [Ingress]}}\npackage p\n"
	celOnIngresses  = `matchConstraints: {resourceRules: [
    {apiGroups: [networking.k8s.io], apiVersions: [v1], operations: [CREATE], resources: [ingresses]}]}`

	reportDefinition = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: policyreports.wgpolicyk8s.io, annotations: {api-approved.kubernetes.io: unapproved}},
  spec: {group: wgpolicyk8s.io, scope: Namespaced, names: {plural: policyreports, kind: PolicyReport}, versions: [
    {name: v1alpha2, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`
)

var inventoryReaders = []inventoryReader{
	{name: "RegoByName", file: "p.rego", reviews: 200, policy: regoOnIngresses + `deny contains "taken" if {
	other := data.inventory.namespace[input.request.namespace]["networking.k8s.io/v1"].Ingress["web-0"]
	other.spec.rules[_].host == input.request.object.spec.rules[_].host
}`},
	{name: "RegoEveryObject", file: "p.rego", reviews: 4, relists: true, policy: regoOnIngresses + `deny contains "taken" if {
	host := input.request.object.spec.rules[_].host
	other := data.inventory.namespace[_][_].Ingress[_]
	other.spec.rules[_].host == host
	[other.metadata.namespace, other.metadata.name] != [input.request.namespace, input.request.name]
}`},
	{name: "KyvernoGet", file: "p.yaml", reviews: 200, policy: `apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: p}
spec:
  ` + celOnIngresses + `
  validationActions: [Deny]
  validations:
  - message: taken
    expression: resource.Get('networking.k8s.io/v1', 'ingresses', 'team-0', 'web-0').spec.rules[0].host != object.spec.rules[0].host`},
	{name: "Parameters", file: "p.yaml", reviews: 200, policy: `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: p}
spec:
  ` + celOnIngresses + `
  paramKind: {apiVersion: networking.k8s.io/v1, kind: Ingress}
  validations: [{message: taken, expression: "params.spec.rules[0].host != object.spec.rules[0].host"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: p}
spec: {policyName: p, validationActions: [Deny], paramRef: {name: web-0, parameterNotFoundAction: Deny}}`},
}

// measure reports the gateway's CPU for a review, and for a change to the object that it reads and then a review.
func (r inventoryReader) measure(b *testing.B, cluster *sandboxtest.Cluster) {
	proxy := apiproxy.New(b, cluster.Client)
	postern := harness.New(b).On(proxy.Cluster, "postern")
	gateway := postern.Serve(b, "--policies", postern.WriteFile(b, r.file, r.policy), "--memory-mib=512", "--tick-interval=0s",
		"--policy-timeout=1m")
	server := validator(gateway)
	await := func(taken bool) {
		sandboxtest.Eventually(b, func() error {
			answer, err := server.ask(newIngress)
			if err == nil && (answer.Allowed == taken || taken && !strings.HasSuffix(answer.Result.Message, "taken")) {
				err = fmt.Errorf("got %v", answer)
			}
			return err
		})
	}
	change := func(taken bool) {
		host := map[bool]string{true: "web-0", false: "moved"}[taken]
		patch := fmt.Appendf(nil, `[{"op": "replace", "path": "/spec/rules/0/host", "value": "%s.example.com"}]`, host)
		must.Get(kubeclient.For[*networkingv1.Ingress](cluster.Client, ingresses).In("team-0").
			Patch(b.Context(), "web-0", types.JSONPatchType, patch))(b)
		time.Sleep(5 * time.Millisecond) // so that the first review is likely to see it
	}
	cpuFor := func(step func(i int)) float64 {
		before := cpuTime(b, gateway.Process)
		for i := range r.reviews {
			step(i)
		}
		return (cpuTime(b, gateway.Process) - before).Seconds() * 1000 / float64(r.reviews)
	}

	b.ReportMetric(0, "ns/op")
	b.ReportMetric(milliseconds(func() { await(true) })/1000, "s-first-review")
	await(true)
	b.ReportMetric(cpuFor(func(int) { await(true) }), "ms-review")
	b.ReportMetric(cpuFor(func(i int) {
		change(i%2 == 1)
		await(i%2 == 1)
	}), "ms-change-and-review")

	if r.relists {
		expireWatches(proxy, func() { change(false) })
		await(false)
		change(true)
		await(true)
	}
	reportPeakWithinLimit(b, gateway.Process)
	gateway.Process.Kill()
}

// reportPeakWithinLimit fails where a pod of the generated install would have been killed.
func reportPeakWithinLimit(b *testing.B, process *child.Process) {
	peak := peakMiB(b, process)
	b.ReportMetric(peak, "MiB")
	if peak > memory.AdmissionDefault>>20 {
		b.Errorf("the gateway took %.0f MiB", peak)
	}
}

// expireWatches has the apiserver refuse to go on with the next watch, so that only a new list can show what happens meanwhile.
func expireWatches(proxy *apiproxy.Proxy, meanwhile func()) {
	var once sync.Once
	asked, done := make(chan struct{}), make(chan struct{})
	proxy.Inject(func(w http.ResponseWriter, r *http.Request, apiserver http.Handler) {
		handler := apiserver
		if r.FormValue("watch") != "" && strings.HasSuffix(r.URL.Path, ingresses.Plural) {
			once.Do(func() {
				close(asked)
				<-done
				handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusGone) })
			})
		}
		handler.ServeHTTP(w, r)
	})
	proxy.Disconnect()
	<-asked
	meanwhile()
	close(done)
}

// measureAudit calls one tick after another. The first audit writes every report, and the second finds nothing changed.
func measureAudit(b *testing.B, cluster *sandboxtest.Cluster, size int) {
	module := naming.Module(fmt.Sprint("audit-", size))
	postern := harness.New(b).On(cluster, module)
	policy := postern.WriteFile(b, "p.rego", regoOnIngresses+`deny contains "no owner" if not input.request.object.metadata.labels.owner`)
	gateway := postern.Serve(b, "--policies", policy, "--functions=audit,tick", "--audit-interval=1ms", "--tick-interval=0s",
		"--memory-mib=512")

	b.ReportMetric(0, "ns/op")
	var finished time.Time
	for _, which := range []string{"first", "unchanged"} {
		started, cpuBefore, previous := time.Now(), cpuTime(b, gateway.Process), finished
		for finished.Equal(previous) {
			gateway.Call(b, http.MethodPost, "/v1/tick", nil).Expect(b, http.StatusOK, `"ok":true`)
			last := must.Get(audit.Last(b.Context(), cluster.Client, module))(b)
			if last != nil && (last.Objects != size || last.Violating != size/unownedOneIn) {
				b.Fatalf("got %+v", last)
			}
			finished = cmp.Or(last, new(audit.Summary)).Finished
		}
		b.ReportMetric(time.Since(started).Seconds(), "s-"+which)
		b.ReportMetric((cpuTime(b, gateway.Process) - cpuBefore).Seconds(), "CPU-s-"+which)
	}
	reportPeakWithinLimit(b, gateway.Process)
}
