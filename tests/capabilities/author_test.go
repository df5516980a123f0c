package capabilities_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/tests/harness"
)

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
