package console_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"postern.dev/postern/tests/harness"
)

const exceptions = `apiVersion: postern.dev/v1
kind: Exception
metadata: {name: debugging}
spec: {policy: baseline/privileged, match: {names: [debug]}, reason: an incident, expires: "2999-01-01"}
---
apiVersion: postern.dev/v1
kind: Exception
metadata: {name: migration}
spec: {policy: baseline/privileged, match: {names: [old]}, reason: a move, expires: "2020-01-01"}
---
apiVersion: policies.kyverno.io/v1
kind: PolicyException
metadata: {name: legacy, namespace: shop}
spec: {policyRefs: [{name: named, kind: ValidatingPolicy}]}
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: named}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [services]}]}
  validations: [{expression: "has(object.metadata.name)"}]
`

const labellingPolicy = `# METADATA
# custom:
#   match: {kinds: [Pod]}
package labelled

patch contains {"op": "add", "path": ["metadata", "labels", "seen"], "value": "yes"}

warn contains "it is old" if input.request.name == "old"
`

// The audit reads the whole of a cluster that other tests use too.
const servicesPolicy = `# METADATA
# custom:
#   match: {kinds: [Service]}
package owners

warn contains "it has no owner" if contains(input.request.namespace, %q)
`

func admit(t *testing.T, gateway *harness.Gateway, phase, name string, privileged bool) {
	t.Helper()
	gateway.Call(t, http.MethodPost, gateway.WebhookPath(phase), fmt.Sprintf(`{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
		"request": {"uid": "1", "operation": "CREATE", "namespace": "shop", "name": %[1]q, "userInfo": {"username": "deployer"},
		"kind": {"version": "v1", "kind": "Pod"}, "resource": {"version": "v1", "resource": "pods"},
		"object": {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": %[1]q},
		"spec": {"containers": [{"name": "a", "image": "a:1", "securityContext": {"privileged": %[2]t}}]}}}}`, name, privileged)).
		Expect(t, http.StatusOK)
}

func TestAnOperatorFindsOutWhatWasDeniedAndWhy(t *testing.T) {
	t.Parallel()
	p := harness.OnCluster(t).With("POSTERN_AUDIT_INTERVAL", "1h").With("POSTERN_AUDIT_REPORTS", "false")
	p.WriteFile(t, "policies/exceptions.yaml", exceptions)
	p.WriteFile(t, "policies/labelled.rego", labellingPolicy)
	p.WriteFile(t, "policies/owners.rego", fmt.Sprintf(servicesPolicy, p.Module))
	gateway := p.Serve(t, "--policies", "builtin:baseline", "--policies", "policies", "--tick-interval", "0")
	made := provision(t, gateway, "acme/"+string(p.Module), 1, "main", "example.com/shop:1")
	long := strings.Repeat("checkout-", 8) + "end"
	admit(t, gateway, "validate", long, true)
	admit(t, gateway, "validate", "debug", true)
	for number := range 130 {
		admit(t, gateway, "mutate", fmt.Sprint("web-", number), false)
		admit(t, gateway, "validate", fmt.Sprint("web-", number), false)
	}
	b := newBrowser(t)

	b.do(chromedp.Navigate(gateway.URL + "/console/decisions"))
	b.fill("token", harness.APIToken+kb.Enter)
	b.sees("Pod/"+long, "is excused by the exception debugging", "older ones are not shown")
	b.press("1 denied")
	b.sees("Pod/"+long, "replicas keep their own")
	b.press("Pod/" + long)
	b.sees("Explanation", "deployer", "[baseline/privileged] denied")
	b.looks("decision")
	b.press("Policies that passed or did not match")
	b.sees("[labelled] passed")

	b.press("Policies")
	b.sees("Exceptions", "shop/legacy", "Kyverno's PolicyException")
	labels := map[string]string{"labelled": "warn,mutate", "baseline/privileged": "deny", "migration": "expired", "debugging": ""}
	for name, want := range labels {
		row := fmt.Sprintf(`[...document.querySelectorAll("tbody th")].find((th) => th.firstChild.data == %q).parentNode`, name)
		if got := b.value("[..." + row + `.querySelectorAll(".badge")].map((badge) => badge.textContent)`); got != want {
			t.Errorf("%s is labelled %q, want %q", name, got, want)
		}
	}
	b.value(`document.getElementById("exceptions").scrollIntoView()`)
	b.looks("exceptions")

	b.press("Audit")
	b.sees("No audit has finished yet")
	gateway.Call(t, http.MethodPost, "/v1/tick", nil).Expect(t, http.StatusOK)
	b.sees("By policy", "owners", "1 warn", made.Namespace+" 1", "By namespace", "owners 1")
	b.looks("audit")

	b.press("Check")
	b.sees("Verdicts appear here.")
	b.fill("text", strings.ReplaceAll(privilegedPod, "\n", kb.Enter))
	_, err := chromedp.Call(b.ctx, network.ClearBrowserCookies, struct{}{})
	b.check(err)
	b.press("Judge")
	b.sees("Sign in to Postern", "Your text has not been judged.")
	b.looks("expired")
	b.fill("token", harness.APIToken+kb.Enter)
	b.sees("Verdicts appear here.")
	b.do(chromedp.EmulateViewport(phoneWidth, phoneHeight))
	b.press("Judge")
	b.sees("Pod/debug", "is excused by the exception debugging: an incident")
	if b.value(`document.querySelector(".verdict h2").getBoundingClientRect().bottom < innerHeight`) != "true" {
		t.Error("the verdict is below the fold")
	}
	b.press("Explanation")
	b.sees("[baseline/privileged] excused")
}

func TestNoAddressOfTheConsoleAnswersInJSON(t *testing.T) {
	t.Parallel()
	gateway := harness.New(t).Serve(t)
	for path, want := range map[string]string{"/console": "./", "/console/": "./../", "/console/sign-in": "./../"} {
		if got := gateway.Call(t, http.MethodGet, path, nil).Expect(t, http.StatusSeeOther).Header.Get("Location"); got != want {
			t.Errorf("%s leads to %q, want %q", path, got, want)
		}
	}

	patient := gateway.Endpoint
	patient.Header = http.Header{"Expect": {"100-continue"}}
	reply := patient.Call(t, http.MethodPost, "/console/check", "text="+strings.Repeat("a", 1<<20))
	reply.Expect(t, http.StatusRequestEntityTooLarge, "<!doctype html>", "limit of 1 MiB")
	if !strings.HasPrefix(reply.Header.Get("Content-Type"), "text/html") || reply.Header.Get("Content-Security-Policy") == "" {
		t.Errorf("the page has the header %v", reply.Header)
	}
}
