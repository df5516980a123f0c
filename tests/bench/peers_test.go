package bench_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/version"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/child"
	"postern.dev/postern/internal/sandbox/loopback"
	"postern.dev/postern/internal/sandbox/programs"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/tests/harness"
)

// start runs a peer, with no environment but what it is given, until it is ready.
func start(b *testing.B, program programs.Program, env []string, ready func(context.Context) error, arguments ...string) *child.Process {
	command := exec.Command(sandboxtest.Program(b, program), arguments...)
	command.Env = append([]string{"HOME=" + b.TempDir()}, env...)
	process, err := child.Start(command)
	must.Succeed(b, err)
	b.Cleanup(process.Kill)
	ctx, cancel := context.WithTimeout(b.Context(), sandboxtest.Patience)
	defer cancel()
	must.Succeed(b, process.Await(ctx, ready))
	return process
}

func agree(b *testing.B, peer, ours *webhook, reviews []string) {
	if theirs, own := peer.verdicts(b, reviews), ours.verdicts(b, reviews); !slices.Equal(theirs, own) {
		b.Fatalf("the verdicts differ:\n%q\n%q", theirs, own)
	}
}

func BenchmarkBesideOPA(b *testing.B) {
	cluster, controlPlane := sandboxtest.Private(b)
	reviews := podReviews(b, cluster)
	controlPlane.Close()
	rules, err := filepath.Abs("testdata/three-checks.rego")
	must.Succeed(b, err)
	text, err := os.ReadFile(rules)
	must.Succeed(b, err)
	postern := harness.New(b)
	gateway := postern.Serve(b, "--policies", filepath.Dir(postern.WriteFile(b, "policies/checks.rego", string(text))))

	port, certificate := sandboxtest.FreePort(b), gateway.Certificate
	opa := start(b, programs.OPAServer, nil, loopback.Listening(port), "run", "--server", "--skip-version-check", "--log-level=error",
		"--addr", loopback.Address(port), "--tls-cert-file", certificate.CertFile, "--tls-private-key-file", certificate.KeyFile,
		"--set", "default_decision=/checks/answer", rules)
	peer, ours := newWebhook("https://"+loopback.Address(port), certificate.Trust(), opa), validator(gateway)

	agree(b, peer, ours, reviews)
	compare(b, "CPU a review", "µs", peer.cpuPerReview(b, reviews, true), ours.cpuPerReview(b, reviews, true))
}

func kubectl(b *testing.B, cluster *sandboxtest.Cluster, home, input string, arguments ...string) error {
	command := exec.Command(sandboxtest.Program(b, programs.Kubectl), append(arguments, "--filename=-")...)
	command.Env, command.Stdin = []string{"KUBECONFIG=" + cluster.Kubeconfig, "HOME=" + home}, strings.NewReader(input)
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("kubectl: %w: %s", err, output)
	}
	return nil
}

func provision(b *testing.B, gateway *harness.Gateway, pr int, manifests string) {
	request := map[string]any{"repo": "acme/shop", "pr": pr, "files": map[string]string{"app.yaml": manifests}}
	reply := gateway.Call(b, http.MethodPost, "/v1/environments", request)
	if reply.Status >= 300 || strings.Contains(reply.Body, `"status":"failed"`) {
		b.Fatal(reply)
	}
}

// requireRecentKubectl keeps the comparison fair: an older one takes several times as long to apply.
func requireRecentKubectl(b *testing.B) {
	command := exec.Command(sandboxtest.Program(b, programs.Kubectl), "version", "--client", "--output=json")
	command.Env = []string{"HOME=" + b.TempDir()}
	var versions struct{ ClientVersion version.Info }
	output, err := command.Output()
	must.Succeed(b, errors.Join(err, json.Unmarshal(output, &versions)))
	b.Log("kubectl", versions.ClientVersion)
	if utilversion.MustParse(versions.ClientVersion.GitVersion).LessThan(utilversion.MajorMinor(1, 34)) {
		b.Skipf("%s is older than 1.34; put a later one first on PATH", command.Path)
	}
}

func BenchmarkBesideKubectl(b *testing.B) {
	const rounds, settling = 5, 2 * time.Second
	requireRecentKubectl(b)
	cluster, _ := sandboxtest.Private(b)
	gateway := harness.New(b).On(cluster, "postern").Serve(b, "--tick-interval=0s")
	manifests, home := application(35, 1), b.TempDir()
	apply := func(n int) {
		namespace := fmt.Sprint("kubectl-", n)
		all := "apiVersion: v1\nkind: Namespace\nmetadata: {name: " + namespace + "}\n---\n" + manifests
		must.Succeed(b, kubectl(b, cluster, home, all, "apply", "--server-side", "--namespace", namespace))
	}
	timed := func(pause time.Duration, write func(n int)) float64 {
		return median(rounds, func(n int) float64 {
			defer time.Sleep(pause) // the controllers share the cores
			return milliseconds(func() { write(n + 1) })
		})
	}
	write := func(n int) { provision(b, gateway, n, manifests) }
	compare(b, "first write", "ms", timed(settling, apply), timed(settling, write))
	compare(b, "unchanged", "ms", timed(0, apply), timed(0, write))
}
