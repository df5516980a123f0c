package node_test

import (
	"fmt"
	"strings"
	"testing"

	"postern.dev/postern/internal/sandbox/programs"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/tests/harness"
	"postern.dev/postern/tests/harness/realnode"
)

// awaitOutput runs a command until it prints the text.
func awaitOutput(t *testing.T, p harness.Postern, text string, args ...string) {
	t.Helper()
	sandboxtest.Eventually(t, func() error {
		if result := p.Run(t, args...); !strings.Contains(result.Stdout, text) {
			return fmt.Errorf("want %q, got %s", text, result)
		}
		return nil
	})
}

func TestACapabilityWatchesAndFiresItsScheduleInItsOwnImage(t *testing.T) {
	t.Parallel()
	node := realnode.Shared(t)
	const configuration = "install: {admission: {replicas: 1}}"
	s := node.Site(t, configuration).Using(t, node.Build(t, "examples/operator"), configuration)
	s.Run(t, "install").Expect(t, 0)

	// Pods of this image stay up, as a web server's would.
	image := node.Image(t, harness.Build(t, "examples/runner"))
	kubectl, inNamespace := s.Tool(t, programs.Kubectl), "--namespace="+node.Namespace(t)
	kubectl.Stdin = fmt.Sprintf("{apiVersion: example.com/v1, kind: WebApp, metadata: {name: shop}, spec: {image: %q, replicas: 1}}", image)
	kubectl.Stdin = "---\n" + kubectl.Stdin // or kubectl takes it for JSON
	kubectl.Run(t, "create", inNamespace, "--filename=-").Expect(t, 0)
	awaitOutput(t, kubectl, "Ready", "get", "webapp/shop", inNamespace, "--output=jsonpath={.status.phase}")

	// The report is first made as the watcher starts, so only a later one can count this image.
	awaitOutput(t, s.Postern, image, "store", "get", "webapps", "report")
	kubectl.Run(t, "delete", "webapp/shop", inNamespace, "--timeout=2m").Expect(t, 0) // waits for the watcher to release its finalizer
}
