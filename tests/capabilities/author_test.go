package capabilities_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/tests/harness"
)

func TestInitWritesAModuleWhoseTestsPass(t *testing.T) {
	t.Parallel()
	p, checkout := harness.New(t), sandboxtest.Repository(t)
	p.Run(t, "init", "My Rails", "--checkout", checkout).Expect(t, 0, "main.go", "go test")
	dir := filepath.Join(p.Dir, "My Rails")
	p.Run(t, "test", filepath.Join(dir, "policies")).Expect(t, 0, "2 passed, 0 failed")
	p.Run(t, "config", "--config", filepath.Join(dir, "postern.yaml")).Expect(t, 0, "policies")

	runGo := func(in, want string, args ...string) {
		t.Helper()
		command := exec.CommandContext(t.Context(), "go", args...)
		command.Dir, command.Env = in, append(os.Environ(), "GOPROXY=off", "GOWORK=off")
		if output, err := command.CombinedOutput(); err != nil || !strings.Contains(string(output), want) {
			t.Errorf("go %s: %v: %s", args[0], err, output)
		}
	}
	// go mod tidy needs the network, so the module borrows the checkout's requirements and sums.
	read := func(path ...string) string {
		text, err := os.ReadFile(filepath.Join(path...))
		must.Succeed(t, err)
		return string(text)
	}
	_, requirements, _ := strings.Cut(read(checkout, "go.mod"), "\nrequire")
	p.WriteFile(t, "My Rails/go.mod", read(dir, "go.mod")+"\nrequire"+requirements)
	p.WriteFile(t, "My Rails/go.sum", read(checkout, "go.sum"))
	runGo(dir, "example.com/my-rails.test", "list", "-deps", "-test", ".")

	// From the checkout, its packages are already compiled. As a dependency they would all be compiled again.
	sources, err := filepath.Glob(filepath.Join(dir, "*.go"))
	must.Succeed(t, err)
	runGo(checkout, "--- PASS: TestTheCreator", append([]string{"test", "-trimpath", "-v", "-vet=off"}, sources...)...)
}

func TestInitReplacesNothingAndSaysHowToNameACheckout(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	p.Run(t, "init", "new").Expect(t, 0, "go mod edit -replace postern.dev/postern=")
	p.Run(t, "init", "other", "--checkout", "new").Expect(t, 2, "has no go.mod for postern.dev/postern")
	p.Run(t, "init", "other", "--module", "a b").Expect(t, 2, "not a path for a new Go module")

	p.WriteFile(t, "old/postern.yaml", "mine")
	p.Run(t, "init", "old").Expect(t, 2, "postern.yaml already exists")
	if entries, err := os.ReadDir(filepath.Join(p.Dir, "old")); err != nil || len(entries) != 1 {
		t.Errorf("the folder holds %v: %v", entries, err)
	}
}

func TestMonitorFollowsDecisionsAcrossARestart(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	gateway := p.Serve(t)
	connection := []string{"monitor", "--gateway", gateway.URL, "--gateway-ca", gateway.Certificate.CertFile}
	p.Run(t, "monitor").Expect(t, 2, "--gateway")
	p.With("POSTERN_API_TOKEN", strings.Repeat("wrong", 8)).Run(t, connection...).Expect(t, 3, "token")

	monitor := p.Start(t, connection...)
	awaitOutput := func(text string) {
		t.Helper()
		sandboxtest.Eventually(t, func() error {
			if !strings.Contains(monitor.Output(), text) {
				return fmt.Errorf("no %q in %s", text, monitor.Output())
			}
			return nil
		})
	}
	review := func(name, spec string) {
		gateway.Call(t, http.MethodPost, gateway.WebhookPath("validate"), `{
			"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{
			"uid":"u","operation":"CREATE","namespace":"shop","name":"`+name+`","kind":{"version":"v1","kind":"Pod"},
			"userInfo":{"username":"ci\u001b[2J"},
			"object":{"apiVersion":"v1","kind":"Pod","metadata":{"name":"`+name+`"},"spec":`+spec+`}}}`).Expect(t, http.StatusOK)
	}
	awaitOutput("Following")
	review("plain", `{}`)
	review("first", `{"hostPID":true}`)
	awaitOutput("DENIED   CREATE Pod shop/first by ci\ufffd[2J\n          deny: [")

	gateway.Process.Kill()
	awaitOutput("trying again")
	gateway.Restart(t)
	review("second", `{"hostPID":true}`)
	awaitOutput("shop/second")
	if strings.Contains(monitor.Output(), "plain") {
		t.Errorf("a request that was simply allowed is shown: %s", monitor.Output())
	}
}
