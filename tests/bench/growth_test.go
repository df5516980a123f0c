package bench_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"postern.dev/postern/internal/fault/must"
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
	reviews := podReviewsAlone(b)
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
		server := validator(postern.Serve(b, "--policies", filepath.Dir(file)))
		withdrawn := strings.ReplaceAll(reviews[0], ":v1-"+contentMark, fmt.Sprint(":withdrawn-", matching-1))
		if !must.Get(server.ask(reviews[0]))(b).Allowed || must.Get(server.ask(withdrawn))(b).Allowed {
			b.Fatal("the policies do not tell a withdrawn image from another")
		}
		return server
	}
	atSizes(b, 30, func(b *testing.B, size int) {
		all := serve(b, size, size)
		b.ReportMetric(all.cpuPerReview(b, reviews, true), "µs-all-match")
		b.ReportMetric(serve(b, size, 30).cpuPerReview(b, reviews, true), "µs-30-match")
		b.ReportMetric(peakMiB(b, all.process), "MiB")
	})
}
