package policies_test

import (
	"fmt"
	"io"
	"runtime"
	"runtime/metrics"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"postern.dev/postern/internal/admission/audit"
	"postern.dev/postern/internal/admission/report"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/tests/harness"
)

func TestScan(t *testing.T) {
	t.Parallel()
	p := harness.OnCluster(t)
	namespace := p.Cluster.Namespace(t)
	manifests := []string{privilegedPod, plainPod}
	for i := range 7 {
		manifests = append(manifests,
			fmt.Sprintf("\n{apiVersion: v1, kind: ConfigMap, metadata: {name: map-%d, labels: {scanned: %s}}}\n", i, namespace))
	}
	apply(t, p.Cluster, namespace, strings.Join(manifests, "---"))

	t.Run("text", func(t *testing.T) {
		result := p.Run(t, "scan", "-n", namespace).Expect(t, 1)
		sameText(t, "deny: Pod/"+namespace+`/web: [baseline/privileged] container "app": securityContext.privileged must not be true`+
			"\n\n2 objects: 1 denied, 0 with warnings\n", result.Stdout)
	})
	t.Run("SARIF", func(t *testing.T) {
		p.Run(t, "scan", "-n", namespace, "-o", "sarif").Expect(t, 1, `"ruleId": "baseline/privileged"`, `"uri": "Pod/`+namespace+`/web"`)
	})
	t.Run("pages, and a constraint that only audits", func(t *testing.T) {
		p.WriteFile(t, "audit.yaml", ownerTemplate+"---"+ownerConstraint("ConfigMap", "enforcementAction: scoped",
			"scopedEnforcementActions: [{action: dryrun, enforcementPoints: [{name: audit.gatekeeper.sh}]}]"))
		var got jsonReport
		result := p.Run(t, "scan", "-l", "scanned="+namespace, "--page-size", "3", "--policies", "audit.yaml", "-o", "json").Expect(t, 0)
		result.Decode(t, &got)
		if len(got.Objects) != 7 || got.Summary.Audited != 7 || result.Stderr != "" {
			t.Errorf("want 7 audited, and no progress in a pipe, got %s", result)
		}
	})
	t.Run("an exception holds until it expires", func(t *testing.T) {
		arguments := []string{"scan", "-n", namespace, "--kind", "pods", "--policies", "builtin:baseline", "--policies", "exception.yaml"}
		p.WriteFile(t, "exception.yaml", exceptionUntil("2999-01-01"))
		p.Run(t, arguments...).Expect(t, 0, "1 with exceptions")
		p.Run(t, append(arguments, "-o", "policyreport")...).Expect(t, 0, "result: skip", "message: it is being rewritten")
		p.WriteFile(t, "exception.yaml", exceptionUntil("2020-01-01"))
		p.Run(t, arguments...).Expect(t, 1)
	})
	t.Run("the apiserver takes its PolicyReports", func(t *testing.T) {
		reports := p.Run(t, "scan", "-n", namespace, "-o", "policyreport").Expect(t, 1, "pass: 11", "fail: 1", "pass: 12").Stdout
		crd := definition("wgpolicyk8s.io", "v1alpha2", "PolicyReport", "policyreports", "Namespaced")
		apply(t, p.Cluster, namespace,
			strings.Replace(crd, "metadata: {", "metadata: {annotations: {api-approved.kubernetes.io: unapproved}, ", 1)+reports)
	})
	t.Run("what may not be read is said", func(t *testing.T) {
		apply(t, p.Cluster, namespace, `
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: pods}, rules: [{apiGroups: [""], resources: [pods], verbs: [list]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: pods},
 roleRef: {kind: Role, name: pods}, subjects: [{kind: ServiceAccount, name: default}]}`)
		reader := p.Cluster.As(t, p.Cluster.Token(t, namespace, "default"))
		sandboxtest.Eventually(t, func() error {
			_, err := kubeclient.For[*corev1.Pod](reader.Client, kubeclient.Pods).In(namespace).List(t.Context(), kubeclient.ListOptions{})
			return err
		})
		p.On(reader, p.Module).Run(t, "scan", "-n", namespace).Expect(t, 3, "[baseline/privileged]", "not complete", "deployments.apps: ",
			"forbidden")
	})
	t.Run("objects that have a controller can be left out", func(t *testing.T) {
		apply(t, p.Cluster, namespace, fmt.Sprintf(plainDeployment, "owner"))
		sandboxtest.Eventually(t, func() error {
			if result := p.Run(t, "scan", "-n", namespace, "-l", "app=owner"); !strings.Contains(result.Stdout, "2 objects") {
				return fmt.Errorf("want its ReplicaSet and its Pod, got %s", result)
			}
			return nil
		})
		p.Run(t, "scan", "-n", namespace, "--skip-owned").Expect(t, 1, "3 objects")
	})
	t.Run("mistakes do not pass for a clean cluster", func(t *testing.T) {
		p.Run(t, "scan", "-n", namespace+"-not").Expect(t, 2, "there is no namespace")
		p.Run(t, "scan", "--kind", "Podd").Expect(t, 2, "no kind Podd")
		p.Run(t, "scan", "--kind", "Service").Expect(t, 2, "no policy judges Service")
		p.Run(t, "scan", "-l", "a b").Expect(t, 2, "selector")
		p.Run(t, "scan", "--policies", "builtin:harden").Expect(t, 2, "no validator")
		harness.New(t).Run(t, "scan").Expect(t, 3, "--kubeconfig")
	})
}

// BenchmarkScan shows that time grows with the objects, and memory does not. No two objects are alike.
func BenchmarkScan(b *testing.B) {
	cluster, _ := sandboxtest.Private(b)
	resource := kubeclient.Resource{Version: "v1", Kind: "PodTemplate", Plural: "podtemplates", Namespaced: true}
	templates := kubeclient.For[*corev1.PodTemplate](cluster.Client, resource).In("default")
	created := 0
	for _, size := range []int{1_000, 10_000} {
		var writers errgroup.Group
		for writers.SetLimit(16); created < size; created++ {
			template := &corev1.PodTemplate{}
			template.Name = fmt.Sprint("pod-", created)
			template.Template.Spec.Containers = []corev1.Container{{Name: template.Name, Image: "example.com/" + template.Name}}
			writers.Go(func() error {
				_, err := templates.Create(b.Context(), template)
				return err
			})
		}
		if err := writers.Wait(); err != nil {
			b.Fatal(err)
		}
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			live, peak := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}, uint64(0)
			runtime.GC()
			for b.Loop() {
				job := audit.Scan{Kube: cluster.Client, Evaluator: evaluatorOf(b, "builtin:restricted"), Progress: func(audit.Progress) {
					metrics.Read(live)
					peak = max(peak, live[0].Value.Uint64())
				}}
				if summary := must.Get(job.Run(b.Context(), report.JSON(io.Discard).Add))(b); summary.Denied != size {
					b.Fatalf("got %s", summary)
				}
			}
			b.ReportMetric(float64(peak)/(1<<20), "peak-heap-MiB")
		})
	}
}
