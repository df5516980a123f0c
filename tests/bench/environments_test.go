package bench_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/tests/harness"
)

// serveEnvironments starts a gateway that does nothing unasked, so that it writes only in the calls that are timed.
func serveEnvironments(b *testing.B, cluster *sandboxtest.Cluster) *harness.Gateway {
	return harness.New(b).On(cluster, "postern").Serve(b, "--tick-interval=0s", "--request-timeout=5m")
}

func provision(b *testing.B, gateway *harness.Gateway, pr int, manifests string) {
	request := map[string]any{"repo": "acme/shop", "pr": pr, "files": map[string]string{"app.yaml": manifests}}
	reply := gateway.Call(b, http.MethodPost, "/v1/environments", request)
	if reply.Status >= 300 || strings.Contains(reply.Body, `"status":"failed"`) {
		b.Fatal(reply)
	}
}

// expectWritten counts the objects of every [application] in a cluster, since provision may answer before it has written all.
func expectWritten(b *testing.B, cluster *sandboxtest.Cluster, want int) {
	written := 0
	for _, resource := range []kubeclient.Resource{kubeclient.Deployments, kubeclient.Services, kubeclient.ServiceAccounts} {
		objects := kubeclient.For[*metav1.PartialObjectMetadata](cluster.Client, resource)
		for _, object := range must.Get(objects.Collect(b.Context(), kubeclient.ListOptions{}))(b) {
			if strings.HasPrefix(object.Name, "service-") && object.Namespace != metav1.NamespaceSystem {
				written++
			}
		}
	}
	if written != want {
		b.Fatalf("%d objects were written, want %d", written, want)
	}
}

func BenchmarkGrowthOfObjects(b *testing.B) {
	atSizes(b, 35, func(b *testing.B, size int) {
		cluster, _ := sandboxtest.Private(b)
		gateway := serveEnvironments(b, cluster)
		manifests := application(size, 0) // with no pods, so that the controllers leave the cores to the work
		for _, unit := range []string{"ms-first", "ms-unchanged"} {
			b.ReportMetric(median(runs, func(n int) float64 {
				time.Sleep(2 * time.Second)
				return milliseconds(func() { provision(b, gateway, n+1, manifests) })
			}), unit)
			expectWritten(b, cluster, runs*size)
		}
		b.ReportMetric(peakMiB(b, gateway.Process), "MiB")
	})
}

func BenchmarkGrowthOfEnvironments(b *testing.B) {
	const usual = 50
	cluster, _ := sandboxtest.Private(b)
	filler, created := serveEnvironments(b, cluster), 0
	atSizes(b, usual, func(b *testing.B, size int) {
		for ; created < size; created++ {
			provision(b, filler, created+1, application(3, 1))
		}
		sandboxtest.Eventually(b, func() error { return listReady(b, filler, size) })

		gateway := serveEnvironments(b, cluster)
		tick := func() { gateway.Call(b, http.MethodPost, "/v1/tick", nil).Expect(b, http.StatusOK, `"ok":true`) }
		b.ReportMetric(median(runs, func(int) float64 { return milliseconds(tick) }), "ms-tick")
		for _, limit := range slices.Compact([]int{usual, size}) {
			list := func() { must.Succeed(b, listReady(b, gateway, limit)) }
			b.ReportMetric(median(starts, func(int) float64 { return milliseconds(list) }), fmt.Sprint("ms-page-of-", limit))
		}
		b.ReportMetric(peakMiB(b, gateway.Process), "MiB")
	})
}

// listReady asks for one page, which must be full of environments that are ready. A status that cannot be read costs less.
func listReady(b *testing.B, gateway *harness.Gateway, limit int) error {
	var page preview.Page
	gateway.Call(b, http.MethodGet, fmt.Sprint("/v1/environments?limit=", limit), nil).Expect(b, http.StatusOK).Decode(b, &page)
	ready := slices.DeleteFunc(page.Items, func(e preview.Environment) bool { return e.Status != preview.Ready })
	if len(ready) != limit {
		return fmt.Errorf("%d of %d are ready", len(ready), limit)
	}
	return nil
}
