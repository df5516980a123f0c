package bench_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/child"
	"postern.dev/postern/internal/sandbox/loopback"
	"postern.dev/postern/internal/sandbox/programs"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/tests/bench/results"
	"postern.dev/postern/tests/harness"
)

const threeChecks = "three simple checks"

// listen runs a peer until it takes connections.
func listen(b *testing.B, peer harness.Postern, port int, arguments ...string) *child.Process {
	process := peer.Start(b, arguments...)
	ctx, cancel := context.WithTimeout(b.Context(), sandboxtest.Patience)
	defer cancel()
	must.Succeed(b, process.Await(ctx, loopback.Listening(port)))
	return process
}

func agree(b *testing.B, peer, ours *webhook, reviews []string) {
	theirs, own := peer.verdicts(b, reviews), ours.verdicts(b, reviews)
	if !slices.Equal(theirs, own) {
		b.Fatalf("the verdicts differ:\n%q\n%q", theirs, own)
	}
	if !slices.ContainsFunc(own, func(verdict string) bool { return verdict != "true" }) {
		b.Fatal("every pod is allowed, so the policies are not in force")
	}
}

// createAll makes objects in the cluster. It waits for a kind that an earlier one defines.
func createAll(b *testing.B, cluster *sandboxtest.Cluster, objects ...*unstructured.Unstructured) {
	for _, object := range objects {
		sandboxtest.Eventually(b, func() error {
			resource, err := cluster.Client.Resolve(b.Context(), object.GroupVersionKind())
			if err == nil {
				_, err = kubeclient.For[*unstructured.Unstructured](cluster.Client, resource).Create(b.Context(), object)
			}
			return err
		})
	}
}

func testdata(b *testing.B, name string) string {
	return must.Get(filepath.Abs(filepath.Join("testdata", name)))(b)
}

func serveThreeChecks(b *testing.B) *harness.Gateway {
	postern := harness.New(b)
	file := postern.WriteFile(b, "policies/checks.rego", string(must.Get(os.ReadFile(testdata(b, "three-checks.rego")))(b)))
	return postern.Serve(b, "--policies", filepath.Dir(file))
}

func BenchmarkBesideOPA(b *testing.B) {
	program := sandboxtest.Program(b, programs.OPAServer)
	forgetPages(b, program, harness.Binary(b))
	reviews := podReviewsAlone(b)

	gateway := serveThreeChecks(b)
	port, certificate := sandboxtest.FreePort(b), gateway.Certificate
	opa := listen(b, other(b, program), port, "run", "--server", "--skip-version-check", "--log-level=error",
		"--addr", loopback.Address(port), "--tls-cert-file", certificate.CertFile, "--tls-private-key-file", certificate.KeyFile,
		"--set", "default_decision=/checks/answer", testdata(b, "three-checks.rego"))
	peer, ours := newWebhook("https://"+loopback.Address(port), certificate.Trust(), opa), validator(gateway)

	agree(b, peer, ours, reviews)
	beside := comparison{peer: "OPA " + builtVersion(b, program), work: threeChecks}
	theirs, own := peer.cpuPerReview(b, reviews, true), ours.cpuPerReview(b, reviews, true)
	beside.report(b, "opa-cpu", "CPU a review", results.Microseconds, theirs, own)
	beside.report(b, "opa-memory", "Peak memory", results.MiB, peakMiB(b, opa), peakMiB(b, gateway.Process))
}

func BenchmarkBesidePepr(b *testing.B) {
	program := must.Get(filepath.EvalSymlinks(sandboxtest.Program(b, programs.Pepr)))(b)
	library := filepath.Join(program, "..", "..") // the program is pepr/dist/cli.js
	cluster, _ := sandboxtest.Private(b)
	reviews := podReviews(b, cluster)
	createAll(b, cluster, read(b, testdata(b, "pepr-system.yaml"))...)

	gateway := serveThreeChecks(b)
	port, certificate := sandboxtest.FreePort(b), gateway.Certificate
	node := other(b, "node").With("NODE_PATH", filepath.Dir(library)).With("KUBECONFIG", cluster.Kubeconfig).
		With("SSL_KEY_PATH", certificate.KeyFile).With("SSL_CERT_PATH", certificate.CertFile).
		With("PORT", strconv.Itoa(port)).With("PEPR_API_PATH", "bench").With("LOG_LEVEL", "error")
	pepr := listen(b, node, port, testdata(b, "three-checks.js"))
	peer, ours := newWebhook("https://"+loopback.Address(port)+"/validate/bench", certificate.Trust(), pepr), validator(gateway)
	sandboxtest.Eventually(b, func() error { // it listens before it has its routes
		_, err := peer.ask(reviews[0])
		return err
	})

	agree(b, peer, ours, reviews)
	beside := comparison{peer: "Pepr " + npmVersion(b, library), work: threeChecks}
	theirs, own := peer.cpuPerReview(b, reviews, true), ours.cpuPerReview(b, reviews, true)
	beside.report(b, "pepr-cpu", "CPU a review", results.Microseconds, theirs, own)
}
