package install_test

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"postern.dev/postern/internal/sandbox/loopback"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/tests/harness"
)

const noKeys = `# METADATA
# custom:
#   match: {kinds: [Secret]}
package nokeys

deny contains sprintf("it holds %s", [input.request.object.data.key])
`

var decisionLink = regexp.MustCompile(`href="[./]*(/console/decisions/[0-9a-f]+)">([^<]+)<`)

func (s site) judge(t *testing.T, replica pod, kind, name, fields string) {
	t.Helper()
	replica.Call(t, http.MethodPost, "/v1/validate/"+s.secret(t, "webhookSecret"), fmt.Sprintf(
		`{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
		"request": {"uid": "1", "operation": "CREATE", "namespace": "shop", "name": %[2]q,
		"kind": {"version": "v1", "kind": %[1]q}, "resource": {"version": "v1", "resource": %[3]q},
		"object": {"apiVersion": "v1", "kind": %[1]q, "metadata": {"name": %[2]q}, %[4]s}}}`, kind, name, strings.ToLower(kind)+"s", fields)).
		Expect(t, http.StatusOK, `"allowed":false`)
}

func awaitPage(t *testing.T, browser harness.Endpoint, path, text string) (page harness.Reply) {
	t.Helper()
	sandboxtest.Eventually(t, func() error {
		if page = browser.Call(t, http.MethodGet, path, nil); !strings.Contains(page.Body, text) {
			return fmt.Errorf("want %q in %s", text, page)
		}
		return nil
	})
	return page
}

func TestTheInstalledConsoleExplainsTheDecisionsOfEveryReplica(t *testing.T) {
	t.Parallel()
	const list, key = "/console/decisions", "aHVudGVyMg=="
	s := newSite(t, "policies: [builtin:baseline, nokeys.rego]")
	s.WriteFile(t, "nokeys.rego", noKeys)
	s.applyManifests(t)
	provisioner := s.startPod(t, s.name+"-provisioner")
	browser := provisioner.Endpoint
	browser.Client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	browser = browser.WithCookieOf(browser.Call(t, http.MethodPost, "/console/sign-in", url.Values{"token": {browser.Token}}.Encode()))
	awaitPage(t, browser, list, "No replica of admission answers")

	replicas := s.startAdmission(t, 2)
	for i, replica := range replicas {
		s.judge(t, replica, "Pod", fmt.Sprint("web-", i), `"spec": {"hostPID": true, "containers": [{"name": "a", "image": "a:1"}]}`)
	}
	s.judge(t, replicas[0], "Secret", "login", `"data": {"key": "`+key+`"}`)
	links := map[string]string{}
	for _, found := range decisionLink.FindAllStringSubmatch(awaitPage(t, browser, list, "the latest of 2 replicas").Body, -1) {
		links[found[2]] = found[1]
	}
	for _, name := range []string{"Pod/web-0", "Pod/web-1"} {
		browser.Call(t, http.MethodGet, links[name], nil).
			Expect(t, http.StatusOK, name, "[baseline/host-namespaces] denied", "pod.spec[field] = true")
	}
	secret := browser.Call(t, http.MethodGet, links["Secret/login"], nil).Expect(t, http.StatusOK, "The request was not kept", "[masked]")
	if strings.Contains(secret.Body, key) {
		t.Errorf("the page shows the Secret's value: %s", secret)
	}
	browser.Call(t, http.MethodGet, list+"/0123", nil).Expect(t, http.StatusNotFound, "That decision is not kept")

	replicas[1].Kill()
	missing := "the replica at " + loopback.Address(replicas[1].port) + " are missing"
	browser.Call(t, http.MethodGet, list, nil).Expect(t, http.StatusOK, "Pod/web-0", missing)
	browser.Call(t, http.MethodGet, links["Pod/web-0"], nil).Expect(t, http.StatusOK, "] denied")
	browser.Call(t, http.MethodGet, links["Pod/web-1"], nil).Expect(t, http.StatusServiceUnavailable, missing)
}
