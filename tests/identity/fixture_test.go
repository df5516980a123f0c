// Package identity_test calls a real gateway with the tokens of real issuers: the apiserver, and an OpenID provider.
package identity_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/tests/harness"
)

// Each of these is a service account, and a group of the issuer staff. All but the stranger have a grant.
const (
	viewer    = "viewer"
	developer = "developer"
	admin     = "admin"
	// A neighbour is a developer of acme/docs, who has no role in acme/shop.
	neighbour = "neighbour"
	// A reader is a neighbour who may also view acme/shop.
	reader   = "reader"
	stranger = "stranger"
)

var grants = [][2]string{
	{viewer, `role: viewer, repos: ["acme/*"]`},
	{developer, `role: developer, repos: [Acme/Shop]`},
	{admin, `role: admin`},
	{neighbour, `role: developer, repos: [acme/docs]`},
	{reader, `role: developer, repos: [acme/docs]`},
	{reader, `role: viewer, repos: [acme/shop]`},
}

const settings = `consoleURL: https://postern.example.com
forges:
  github: {kind: github, apiURL: %[1]q, token: {env: OIDC_SECRET}, secret: {env: OIDC_SECRET}}
defaultBlueprint: {namespace: %[3]s}
blueprints:
  shop: {namespace: %[3]s, repo: acme/shop}
  docs: {namespace: %[3]s, repo: acme/docs}
  anywhere: {}
issuers:
  cluster: {url: "https://sandbox.invalid", audience: postern, cluster: true}
  ci: {url: %[1]q, audience: postern}
  staff: {url: %[1]q, audience: %[2]q, clientSecret: {env: OIDC_SECRET}}
grants:
  - {issuer: ci, claims: {repository_owner: acme}, role: developer, repoFrom: repository}
  - {issuer: ci, claims: {namespace_path: acme}, role: developer, repoFrom: project_path}
`

var files = map[string]string{"app.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}"}

// A site is a gateway with issuers and grants.
type site struct {
	*harness.Gateway
	postern  harness.Postern
	issuer   *harness.Issuer
	accounts string // the namespace of the service accounts
}

func newSite(t *testing.T) site {
	t.Helper()
	s := site{issuer: harness.StartIssuer(t), postern: harness.OnCluster(t)}
	s.accounts = s.postern.Cluster.Namespace(t)

	var text strings.Builder
	fmt.Fprintf(&text, settings, s.issuer.URL, s.issuer.ClientID, s.postern.Module)
	for _, grant := range grants {
		fmt.Fprintf(&text, "  - {issuer: staff, claims: {groups: %s}, %s}\n", grant[0], grant[1])
		fmt.Fprintf(&text, "  - {issuer: cluster, claims: {kubernetes.io/namespace: %s, kubernetes.io/serviceaccount/name: %s}, %s}\n",
			s.accounts, grant[0], grant[1])
	}
	s.postern.WriteFile(t, "postern.yaml", text.String())
	s.postern = s.postern.With("OIDC_SECRET", s.issuer.ClientSecret).With("POSTERN_WEBHOOK_SECRET", harness.WebhookSecret)
	s.Gateway = s.postern.Serve(t, "--log-format", "json", "--log-level", "error")
	return s
}

func (s site) withToken(token string) harness.Endpoint {
	endpoint := s.Endpoint
	endpoint.Token = token
	return endpoint
}

// as makes a service account, and calls with a token that the apiserver gives it.
func (s site) as(t *testing.T, name string) harness.Endpoint {
	t.Helper()
	accounts := kubeclient.For[*corev1.ServiceAccount](s.postern.Cluster.Client, kubeclient.ServiceAccounts).In(s.accounts)
	must.Get(accounts.Create(t.Context(), &corev1.ServiceAccount{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ServiceAccount"}, ObjectMeta: metav1.ObjectMeta{Name: name},
	}))(t)
	return s.withToken(s.postern.Cluster.Token(t, s.accounts, name, "postern"))
}

var csrfField = regexp.MustCompile(`name="csrf" value="([^"]+)"`)

// signIn gives a browser's view of the console, and what its forms must carry.
func (s site) signIn(t *testing.T, group string) (browser harness.Endpoint, csrf string) {
	t.Helper()
	browser = s.withToken("")
	browser = browser.WithCookieOf(s.issuer.SignIn(t, browser, "staff", group).Expect(t, http.StatusSeeOther))
	page := browser.Call(t, http.MethodGet, "/", nil).Expect(t, http.StatusOK, "csrf")
	return browser, csrfField.FindStringSubmatch(page.Body)[1]
}

func provision(t *testing.T, as harness.Endpoint, request preview.Request) harness.Reply {
	t.Helper()
	request.Files = files
	return as.Call(t, http.MethodPost, "/v1/environments", request)
}

func (s site) create(t *testing.T, request preview.Request) (made preview.Environment) {
	t.Helper()
	provision(t, s.Endpoint, request).Expect(t, http.StatusOK).Decode(t, &made)
	return made
}

type auditLine struct{ Msg, Caller, Subject, Action, Environment, Outcome, Reason string }

func (s site) auditLines() (lines []auditLine) {
	for text := range strings.Lines(s.Process.Output()) {
		var line auditLine
		if json.Unmarshal([]byte(text), &line) == nil && line.Msg == "audit" {
			line.Msg = ""
			lines = append(lines, line)
		}
	}
	return lines
}

func (s site) awaitAudit(t *testing.T, want auditLine) {
	t.Helper()
	sandboxtest.Eventually(t, func() error {
		if lines := s.auditLines(); !slices.Contains(lines, want) {
			return fmt.Errorf("the audit lacks %+v, and has %+v", want, lines)
		}
		return nil
	})
}
