package bench_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/version"

	"postern.dev/postern/internal/sandbox/programs"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/tests/bench/results"
)

func BenchmarkBesideKubectl(b *testing.B) {
	const objects, rounds, settling = 35, 5, 2 * time.Second
	program := sandboxtest.Program(b, programs.Kubectl)
	release := statedVersion(b, program, "version", "--client")
	if version.MustParse(release).LessThan(version.MajorMinor(1, 34)) { // which would take several times as long
		sandboxtest.Missing(b, "%s is older than 1.34; put a later one first on PATH", program)
	}
	cluster, _ := sandboxtest.Private(b)
	gateway := serveEnvironments(b, cluster)
	kubectl := other(b, program).With("KUBECONFIG", cluster.Kubeconfig)

	// These few Services can have addresses, and handing those out is much of the apiserver's work.
	manifests := strings.ReplaceAll(application(objects, 1), "clusterIP: None, ", "")
	apply := func(n int) {
		namespace := fmt.Sprint("kubectl-", n)
		kubectl.Stdin = "apiVersion: v1\nkind: Namespace\nmetadata: {name: " + namespace + "}\n---\n" + manifests
		kubectl.Run(b, "apply", "--server-side", "--namespace", namespace, "--filename=-").Expect(b, 0)
	}
	write := func(n int) {
		gateway.Client.CloseIdleConnections() // kubectl has to connect too
		provision(b, gateway, n, manifests)
	}
	timed := func(pause time.Duration, write func(n int)) float64 {
		return median(rounds, func(n int) float64 {
			defer time.Sleep(pause) // the controllers share the cores
			return milliseconds(func() { write(n + 1) })
		})
	}

	beside := comparison{peer: "kubectl " + release, work: fmt.Sprintf("server-side apply of %d objects", objects)}
	beside.report(b, "kubectl-first", "Time to write them", results.Milliseconds, timed(settling, apply), timed(settling, write))
	expectWritten(b, cluster, 2*rounds*objects)
	beside.report(b, "kubectl-unchanged", "The same again, unchanged", results.Milliseconds, timed(0, apply), timed(0, write))
}
