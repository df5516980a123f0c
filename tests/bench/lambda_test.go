package bench_test

import (
	"net/http"
	"path/filepath"
	"testing"

	"postern.dev/postern/tests/harness"
)

// BenchmarkLambdaColdStart times the first review, for which the emulator starts Postern, and then a different pod's.
// AWS adds the time to fetch the code and to start a machine.
func BenchmarkLambdaColdStart(b *testing.B) {
	reviews, policies := podReviewsAlone(b), podConstraints(b)
	postern := harness.New(b)
	folder := filepath.Dir(postern.WriteFile(b, "policies/all.json", encode(b, policies)))
	lambda := postern.With("POSTERN_POLICIES", folder).Lambda(b)
	timeReview := func(n int) float64 {
		return milliseconds(func() {
			lambda.Call(b, http.MethodPost, lambda.WebhookPath("validate"), reviews[n]).Expect(b, http.StatusOK, `"code":403`)
		})
	}

	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(len(policies)/2), "constraints")
	b.ReportMetric(median(starts, func(int) float64 {
		lambda.Restart(b)
		return timeReview(3)
	}), "ms-cold")
	// Every fourth pod is from another registry, and so is sure to be denied.
	b.ReportMetric(median(starts, func(n int) float64 { return timeReview(7 + 4*n) }), "ms-warm")
}
