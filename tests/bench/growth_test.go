package bench_test

import (
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/tests/harness"
)

// atSizes measures at the usual size and at ten times it.
func atSizes(b *testing.B, usual int, measure func(b *testing.B, size int)) {
	forgetPages(b, harness.Binary(b))
	for _, size := range []int{usual, 10 * usual} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			b.ReportMetric(0, "ns/op")
			measure(b, size)
		})
	}
}

func BenchmarkGrowthOfPolicies(b *testing.B) {
	cluster, controlPlane := sandboxtest.Private(b)
	reviews := podReviews(b, cluster)
	controlPlane.Close()
	serve := func(b *testing.B, size, matching int) *webhook {
		postern, file := harness.New(b), ""
		for n := range size {
			kind := map[bool]string{true: "Pod", false: "Service"}[n < matching]
			file = postern.WriteFile(b, fmt.Sprintf("policies/p%d.rego", n), fmt.Sprintf(`# METADATA
# custom:
#   match: {kinds: [%s]}
package p%d

deny contains container.name if {
	some container in input.request.object.spec.containers
	endswith(container.image, ":withdrawn-%[2]d")
}`, kind, n))
		}
		return validator(postern.Serve(b, "--policies", filepath.Dir(file)))
	}
	atSizes(b, 30, func(b *testing.B, size int) {
		all := serve(b, size, size)
		b.ReportMetric(all.cpuPerReview(b, reviews, true), "µs-all-match")
		b.ReportMetric(serve(b, size, 30).cpuPerReview(b, reviews, true), "µs-30-match")
		b.ReportMetric(peakMiB(b, all.process), "MiB")
	})
}

func BenchmarkGrowthOfEnvironments(b *testing.B) {
	atSizes(b, 50, func(b *testing.B, size int) {
		cluster, _ := sandboxtest.Private(b)
		postern := harness.New(b).On(cluster, "postern")
		filler := postern.Serve(b, "--tick-interval=0s")
		for pr := range size {
			provision(b, filler, pr+1, application(3, 1))
		}
		gateway := postern.Serve(b, "--tick-interval=0s", "--request-timeout=5m")
		sandboxtest.Eventually(b, func() error {
			if ready := countReady(b, filler); ready != size {
				return fmt.Errorf("%d of %d are ready", ready, size)
			}
			return nil
		})
		tick := func() { gateway.Call(b, http.MethodPost, "/v1/tick", nil).Expect(b, http.StatusOK, `"ok":true`) }
		b.ReportMetric(median(runs, func(int) float64 { return milliseconds(tick) }), "ms-tick")
		for _, limit := range slices.Compact([]int{50, size}) {
			list := func() {
				gateway.Call(b, http.MethodGet, fmt.Sprint("/v1/environments?limit=", limit), nil).Expect(b, http.StatusOK)
			}
			b.ReportMetric(median(starts, func(int) float64 { return milliseconds(list) }), fmt.Sprint("ms-page-of-", limit))
		}
		b.ReportMetric(peakMiB(b, gateway.Process), "MiB")
	})
}

func countReady(b *testing.B, gateway *harness.Gateway) (ready int) {
	for next := ""; ; {
		var page preview.Page
		gateway.Call(b, http.MethodGet, "/v1/environments?continue="+url.QueryEscape(next), nil).Expect(b, http.StatusOK).Decode(b, &page)
		for _, item := range page.Items {
			if item.Status == preview.Ready {
				ready++
			}
		}
		if next = page.Continue; next == "" {
			return ready
		}
	}
}

func BenchmarkGrowthOfObjects(b *testing.B) {
	atSizes(b, 35, func(b *testing.B, size int) {
		cluster, _ := sandboxtest.Private(b)
		gateway := harness.New(b).On(cluster, "postern").Serve(b, "--tick-interval=0s")
		manifests := application(size, 0) // with no pods, so that the controllers leave the cores to the work
		for _, unit := range []string{"ms-first", "ms-unchanged"} {
			b.ReportMetric(median(runs, func(n int) float64 {
				time.Sleep(2 * time.Second)
				return milliseconds(func() { provision(b, gateway, n+1, manifests) })
			}), unit)
		}
		b.ReportMetric(peakMiB(b, gateway.Process), "MiB")
	})
}
