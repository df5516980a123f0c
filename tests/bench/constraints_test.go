package bench_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/tests/harness"
)

// BenchmarkGrowthOfConstraints shows that ten times the constraints cost no more than ten times as much.
func BenchmarkGrowthOfConstraints(b *testing.B) {
	reviews := podReviewsAlone(b)
	atSizes(b, 30, func(b *testing.B, size int) {
		postern := harness.New(b)
		file := postern.WriteFile(b, "policies/all.json", encode(b, repeatConstraints(podConstraints(b), size)))
		gateway := validator(postern.Serve(b, "--policies", filepath.Dir(file)))
		b.ReportMetric(gateway.cpuPerReview(b, reviews, false), "µs-replicas")
		b.ReportMetric(gateway.cpuPerReview(b, reviews, true), "µs-every-pod-new")
		b.ReportMetric(peakMiB(b, gateway.process), "MiB")
	})
}

// repeatConstraints gives the templates, and that many constraints, taken in turn and named apart.
func repeatConstraints(objects []*unstructured.Unstructured, count int) (repeated []*unstructured.Unstructured) {
	var constraints []*unstructured.Unstructured
	for _, object := range objects {
		if object.GetKind() == "ConstraintTemplate" {
			repeated = append(repeated, object)
		} else {
			constraints = append(constraints, object)
		}
	}
	for n := range count {
		constraint := constraints[n%len(constraints)].DeepCopy()
		constraint.SetName(fmt.Sprintf("%s-%d", constraint.GetName(), n))
		repeated = append(repeated, constraint)
	}
	return repeated
}
