package source_test

import (
	"os"
	"testing"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/preview/source"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/plan"
)

func BenchmarkReadAndPlan35Objects(b *testing.B) {
	text, err := os.ReadFile(sandboxtest.SharedFile(b, "manifests", "microservices-demo/release/kubernetes-manifests.yaml"))
	must.Succeed(b, err)
	upload := source.Upload{Files: files{"app.yaml": string(text)}}
	for b.Loop() {
		objects, err := upload.Load(b.Context(), source.Options{})
		must.Succeed(b, err)
		_, err = plan.New(objects, plan.Options{Namespace: "pr-7", Labels: map[string]string{"pr": "7"}})
		must.Succeed(b, err)
	}
}
