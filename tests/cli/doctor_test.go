package cli_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"postern.dev/postern/functions/doctor"
	"postern.dev/postern/internal/sandbox/loopback"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/tests/harness"
)

// diagnose returns the results by name, after checking that the exit code agrees with them.
func diagnose(t *testing.T, p harness.Postern, code int, flags ...string) map[string]doctor.Result {
	t.Helper()
	var report doctor.Report
	p.Run(t, append([]string{"doctor", "-o", "json"}, flags...)...).Expect(t, code).Decode(t, &report)
	if report.OK != (code == 0) {
		t.Errorf("the exit code is %d, with %+v", code, report)
	}
	results := map[string]doctor.Result{}
	for _, result := range report.Checks {
		results[result.Name] = result
	}
	return results
}

func expectResult(t *testing.T, results map[string]doctor.Result, name string, ok bool, detail string) {
	t.Helper()
	if got, found := results[name]; !found || got.OK != ok || !strings.Contains(got.Detail, detail) {
		t.Errorf("want %q to be %t with %q, got %+v", name, ok, detail, results)
	}
}

func TestDoctorPassesASoundInstallHereAndThroughAGatewayAndWritesNothing(t *testing.T) {
	t.Parallel()
	p := harness.OnCluster(t).With("POSTERN_REDIS", sandboxtest.Redis(t).URL)
	gateway := p.Serve(t, "--tick-interval", "0")
	remote := harness.New(t).With("POSTERN_GATEWAY", gateway.URL).With("POSTERN_GATEWAY_CA", gateway.Certificate.CertFile)
	for _, caller := range []harness.Postern{p, remote} {
		results := diagnose(t, caller, 0)
		expectResult(t, results, "apiserver", true, p.Cluster.Config.Server)
		expectResult(t, results, "redis", true, "it answers")
		expectResult(t, results, "policies", true, "loaded")
		expectResult(t, results, "may use namespaces", true, "create")
	}
	stranger := gateway.Endpoint
	stranger.Token = ""
	stranger.Call(t, http.MethodGet, doctor.Path, nil).Expect(t, http.StatusUnauthorized)

	made, err := kubeclient.For[*corev1.Namespace](p.Cluster.Client, kubeclient.Namespaces).
		Collect(t.Context(), kubeclient.ListOptions{LabelSelector: p.Module.Selector()})
	if err != nil || len(made) > 0 {
		t.Errorf("%d namespaces were made (error: %v)", len(made), err)
	}
}

func TestDoctorNamesEveryFaultAtOnce(t *testing.T) {
	t.Parallel()
	admin := sandboxtest.Shared(t)
	p := harness.New(t).On(admin.As(t, admin.Token(t, admin.Namespace(t), "default")), admin.Module(t)).
		With("POSTERN_REDIS", "redis://:hunter2@"+loopback.Address(sandboxtest.FreePort(t))).With("POSTERN_POLICIES", "policies")
	p.WriteFile(t, "policies/typo.rego", "package typo\n\ndeny contains sprintff(\"no\", [])\n")

	results := diagnose(t, p, 1)
	expectResult(t, results, "apiserver", true, "v1.")
	expectResult(t, results, "redis", false, "")
	expectResult(t, results, "policies", false, "typo.rego:3")
	expectResult(t, results, "may use namespaces", false, "RBAC does not allow get, list, create")
	expectNone(t, p.Run(t, "doctor").Expect(t, 1, "FAILED  redis", "ok      apiserver"), "hunter2")

	refused := harness.New(t).On(admin.As(t, "not-a-token"), p.Module)
	expectResult(t, diagnose(t, refused, 1), "apiserver", false, "the apiserver does not accept the credentials")
}

func TestDoctorAsksForTheParentsThatSelectorsRead(t *testing.T) {
	t.Parallel()
	p := harness.OnCluster(t).With("POSTERN_POLICIES", "exec.rego")
	p.WriteFile(t, "exec.rego", `# METADATA
# custom:
#   match: {kinds: [Pod], subresources: [exec], labels: {tier: vault}}
package vault

deny contains "no exec here"
`)
	expectResult(t, diagnose(t, p, 0, "--functions", "validate"), "policies", true, "1 loaded")

	p = p.On(p.Cluster.As(t, p.Cluster.Token(t, p.Cluster.Namespace(t), "default")), p.Module)
	expectResult(t, diagnose(t, p, 1, "--functions", "validate"), "policies", false, "vault: may use pods: RBAC does not allow get")
	expectResult(t, diagnose(t, p, 1, "--functions", "provision"), "policies", true, "1 loaded")
}

func TestDoctorWantsAClusterOnlyWhereOneIsNeeded(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	expectResult(t, diagnose(t, p, 1), "apiserver", false, "no cluster is configured")
	expectResult(t, diagnose(t, p, 0, "--functions", "mutate,validate"), "apiserver", true, "admission alone needs none")
}

func TestDoctorTriesEachIssuer(t *testing.T) {
	t.Parallel()
	p, issuer := harness.OnCluster(t), harness.StartIssuer(t)
	p.WriteFile(t, "postern.yaml", fmt.Sprintf(`issuers:
  good: {url: %[1]q, audience: postern}
  cluster: {url: "https://sandbox.invalid", audience: postern, cluster: true}
  mistyped: {url: "%[1]s/", audience: postern}
  down: {url: "http://%[2]s", audience: postern}
`, issuer.URL, loopback.Address(sandboxtest.FreePort(t))))

	results := diagnose(t, p, 1)
	expectResult(t, results, "issuer good", true, "signing keys: 1")
	expectResult(t, results, "issuer cluster", true, "signing keys: 1")
	expectResult(t, results, "issuer mistyped", false, "did not match")
	expectResult(t, results, "issuer down", false, "connection refused")
}
