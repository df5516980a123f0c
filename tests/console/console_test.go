// Package console_test works the console in Chromium, on a real gateway and apiserver.
package console_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"postern.dev/postern/internal/config"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/sandbox/node"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/tests/harness"
)

const application = `apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: web, image: "%s"}]
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 80}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web}
spec:
  rules:
    - host: "pr-{{ postern.pr }}.{{ postern.repoName }}.example.com"
      http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}
`

const privilegedPod = `apiVersion: v1
kind: Pod
metadata:
  name: debug
spec:
  containers:
    - name: shell
      image: example.com/shell:1
      securityContext:
        privileged: true
`

func provision(t *testing.T, gateway *harness.Gateway, repo string, pr int, branch, image string) (made preview.Environment) {
	t.Helper()
	gateway.Call(t, http.MethodPost, "/v1/environments", map[string]any{
		"repo": repo, "pr": pr, "branch": branch, "sha": "8202758e5c1f4a7d9b3e6c0a2f8d4b1e7a9c3f50", "ttl": "24h",
		"files": map[string]string{"app.yaml": fmt.Sprintf(application, image)},
	}).Decode(t, &made)
	if made.ID == "" {
		t.Fatalf("%s #%d was not provisioned", repo, pr)
	}
	return made
}

func TestADayInTheConsole(t *testing.T) {
	t.Parallel()
	postern := harness.OnCluster(t)
	gateway := postern.Serve(t, "--policies", "builtin:baseline", "--policies", sandboxtest.Repository(t, "examples", "policies"))
	gateway.Register(t)
	provision(t, gateway, "acme/shop", 12, "feat/checkout", "example.com/shop:12")
	provision(t, gateway, "acme/docs", 7, "fix/search", "example.com/docs:7")
	provision(t, gateway, "acme/api", 231, "feat/rate-limits", node.InvalidImage.Image())
	late := provision(t, gateway, "acme/shop", 15, "feat/wish-list", node.NoImage.Image())
	b := newBrowser(t)

	b.do(chromedp.Navigate(gateway.URL))
	b.looks("sign-in")
	b.fill("token", "wrong"+kb.Enter)
	b.sees("That is not this gateway's API token.")
	b.fill("token", harness.APIToken+kb.Enter)
	b.sees("2 ready", "1 failed", "pr-12.shop.example.com", "InvalidImageName", "acme/shop #15 · feat/wish-list", "in 23h")
	b.looks("environments")

	b.press(late.ID)
	b.sees("Objects", "Deployment", "Pull")
	b.looks("environment")
	b.tabTo("Extend…")
	b.value("window.notReloaded = true")
	postern.Cluster.Play(t, late.Namespace, node.Healthy)
	sandboxtest.Eventually(t, func() error {
		got := b.value(`[document.getElementById("state").innerText, window.notReloaded, document.activeElement.id]`)
		if got != "ready,true,extend" {
			return fmt.Errorf("the state, whether the page is the same, and the focus are %s", got)
		}
		return nil
	})

	b.press("Extend…")
	b.sees("1 more day")
	b.looks("extend")
	b.do(chromedp.KeyEvent(kb.ArrowDown))
	b.press("Extend")
	b.sees("Extended until", "in 47h")
	var extended preview.Environment
	gateway.Call(t, http.MethodGet, "/v1/environments/"+late.ID, nil).Decode(t, &extended)
	if gained := extended.ExpiresAt.Sub(*late.ExpiresAt).Round(time.Hour); gained != 24*time.Hour {
		t.Errorf("extending by a day added %s", gained)
	}

	b.press("Logs and history")
	b.sees("History", "API token", "create", "console", "extend", "8202758")
	b.looks("logs")
	b.value(`document.getElementById("history").scrollIntoView()`)
	b.looks("history")
	b.press("Overview")
	b.sees("Objects")

	b.press("Tear down…")
	b.sees("with all the data in it")
	b.looks("teardown")
	b.press("Tear down")
	b.sees("torn down")

	b.press("Policies")
	b.sees("at revision", "baseline/privileged", "builtin:baseline", "mutate")
	b.looks("policies")

	b.press("Decisions")
	b.sees("mutated", "Pod/web-", "example.com~1team")
	b.looks("decisions")

	b.press("Check")
	b.sees("Verdicts appear here.")
	b.fill("text", strings.ReplaceAll(privilegedPod, "\n", kb.Enter))
	b.press("Judge")
	b.sees("Pod/debug", "denied", "spec.containers[0].securityContext.privileged", "line 10")
	b.looks("check")

	for _, mistake := range []struct{ right, wrong, refusal string }{
		{"privileged: true", `privileged: "true"`, "pasted:10: Pod/debug: spec.containers[0].securityContext.privileged"},
		{"kind: Pod", "kind: pod", `pasted:2: "pod" is not a kind`},
		{"- name: shell", "  name: shell", "pasted:6: Pod/debug: spec.containers"},
	} {
		b.value(fmt.Sprintf(`document.getElementById("text").value = %q`, strings.Replace(privilegedPod, mistake.right, mistake.wrong, 1)))
		b.press("Judge")
		b.sees(mistake.refusal)
	}

	b.press("Sign out")
	b.sees("Sign in to Postern")
}

func TestTheConsoleSaysWhatIsNotEnforced(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	p.WriteFile(t, "js.yaml", "{apiVersion: policy.jspolicy.com/v1beta1, kind: JsPolicy, metadata: {name: js}}")
	gateway := p.Serve(t, "--policies", "builtin:baseline", "--policies", "js.yaml")
	b := newBrowser(t)
	b.do(chromedp.Navigate(gateway.URL + "/console/policies"))
	b.fill("token", harness.APIToken+kb.Enter)
	b.sees("baseline/privileged", "js.yaml:1: not enforced: JsPolicy js")
}

func TestOtherPeoplesTextStaysText(t *testing.T) {
	t.Parallel()
	const markup = `</textarea><b/id="injected">bold</b>`
	gateway := harness.OnCluster(t).Serve(t)
	provision(t, gateway, "other/shop", 1, "main", "example.com/shop:1")
	made := provision(t, gateway, "acme/shop", 1, markup, "example.com/shop:1")
	b := newBrowser(t)
	unharmed := func(page string, texts ...string) {
		t.Helper()
		b.sees(texts...)
		if b.value(`document.getElementById("injected")`) != "null" {
			t.Errorf("%s turned text into markup", page)
		}
		b.looks("markup-" + page)
	}

	b.do(chromedp.Navigate(gateway.URL + "/console/environments/" + made.ID))
	b.fill("token", harness.APIToken+kb.Enter)
	unharmed("environment", markup, "Objects", "Warning: the host pr-1.shop.example.com is already taken")
	b.press("Environments")
	unharmed("environments", markup, "2 ready", "warning")
	b.press("Check")
	b.sees("Verdicts appear here.")
	b.fill("text", "a: ["+markup)
	b.press("Judge")
	unharmed("check", "pasted:1")
	if kept := b.value(`document.getElementById("text").value`); kept != "a: ["+markup {
		t.Errorf("the box now holds %q", kept)
	}
}

func TestOpenAPIDescribesEveryRouteThatAnswers(t *testing.T) {
	t.Parallel()
	gateway := harness.New(t).Serve(t)
	var document struct {
		Paths map[string]map[string]struct {
			Summary   string
			Tags      []string
			Responses map[string]json.RawMessage
		}
	}
	gateway.Call(t, http.MethodGet, "/openapi.json", nil).Decode(t, &document)

	stranger, described := gateway.Endpoint, map[string]bool{}
	stranger.Token = ""
	for path, operations := range document.Paths {
		for method, operation := range operations {
			described[operation.Tags[0]] = true
			reply := stranger.Call(t, strings.ToUpper(method), strings.NewReplacer("{", "", "}", "").Replace(path), nil)
			unrouted := reply.Status == http.StatusMethodNotAllowed || strings.Contains(reply.Body, "no such route")
			if operation.Summary == "" || len(operation.Responses) < 2 || unrouted {
				t.Errorf("%s %s is described as %q and answers %s", method, path, operation.Summary, reply)
			}
		}
	}
	for _, setting := range config.Settings() {
		for _, function := range setting.Enum {
			hasRoutes := function != "watch" && function != "audit"
			if setting.Key == "functions" && hasRoutes && !described[function] {
				t.Errorf("no route of %s is described", function)
			}
		}
	}
}
