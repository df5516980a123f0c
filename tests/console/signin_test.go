package console_test

import (
	"context"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/sandbox/node"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/tests/harness"
)

const signInSettings = `consoleURL: %q
defaultBlueprint: {namespace: %s}
issuers:
  staff: {url: %q, audience: %q, clientSecret: {env: OIDC_SECRET}}
grants:
  - {issuer: staff, claims: {groups: support}, role: viewer, repos: ["acme/*"]}
  - {issuer: staff, claims: {groups: shop}, role: developer, repos: [acme/shop]}
  - {issuer: staff, claims: {groups: platform}, role: admin}
`

// A front is the TLS server that a browser reaches. It has an address before it has its routes.
type front struct {
	*httptest.Server
	routes *http.ServeMux
}

func newFront(t *testing.T) front {
	f := front{routes: http.NewServeMux()}
	f.Server = httptest.NewTLSServer(f.routes)
	t.Cleanup(f.Close)
	return f
}

// at gives the front's address under a name that only the browser resolves.
func (f front) at(host string) string { return strings.Replace(f.URL, "127.0.0.1", host, 1) }

// proxyTo finishes a call that the browser has dropped, since Lambda's emulator does not survive a hang-up.
func proxyTo(t *testing.T, backend harness.Endpoint) http.Handler {
	target := must.Get(url.Parse(backend.URL))(t)
	return &httputil.ReverseProxy{Transport: backend.Client.Transport, Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		r.Out = r.Out.WithContext(context.WithoutCancel(r.Out.Context()))
	}}
}

func withSignIn(t *testing.T, consoleURL string) (harness.Postern, *harness.Issuer) {
	issuer, postern := harness.StartIssuer(t), harness.OnCluster(t)
	file := postern.WriteFile(t, "postern.yaml", fmt.Sprintf(signInSettings, consoleURL, postern.Module, issuer.URL, issuer.ClientID))
	return postern.With("POSTERN_CONFIG", file).With("OIDC_SECRET", issuer.ClientSecret), issuer
}

func (b browser) signInAs(issuer *harness.Issuer, group string) {
	b.Helper()
	b.sees("Sign in to Postern")
	issuer.Expect(group)
	b.press("Sign in with staff")
}

func (b browser) lacks(texts ...string) {
	b.Helper()
	visible := b.value("document.body.innerText")
	for _, text := range texts {
		if strings.Contains(visible, text) {
			b.Errorf("the page shows %q:\n%s", text, visible)
		}
	}
}

func TestSingleSignOnSpansReplicasAndKeepsPreviewsOut(t *testing.T) {
	t.Parallel()
	f := newFront(t)
	console := f.at("console.postern.test")
	postern, issuer := withSignIn(t, console)
	first, second := postern.Serve(t), postern.Serve(t)
	// One replica begins each sign-in, the other finishes it, and they take turns at the rest.
	replicas, calls := []http.Handler{proxyTo(t, first.Endpoint), proxyTo(t, second.Endpoint)}, new(atomic.Int64)
	f.routes.Handle("console.postern.test/console/sign-in/", replicas[0])
	f.routes.Handle("console.postern.test/console/callback", replicas[1])
	f.routes.HandleFunc("console.postern.test/", func(w http.ResponseWriter, r *http.Request) { replicas[calls.Add(1)%2].ServeHTTP(w, r) })

	// The preview sets an admin's real session for the whole domain, with the cookie's name and without its prefix.
	adminCookie := must.Get(http.ParseSetCookie(issuer.SignIn(t, first.Endpoint, "staff", "platform").Header.Get("Set-Cookie")))(t)
	f.routes.HandleFunc("pr-12.postern.test/", func(w http.ResponseWriter, r *http.Request) {
		for _, name := range []string{adminCookie.Name, strings.TrimPrefix(adminCookie.Name, "__Host-")} {
			http.SetCookie(w, &http.Cookie{Name: name, Value: adminCookie.Value, Domain: "postern.test", Path: "/", Secure: true})
		}
		_, _ = fmt.Fprintf(w, "The preview has %d of the console's cookies.", len(r.CookiesNamed(adminCookie.Name)))
	})
	shop := provision(t, first, "acme/shop", 12, "feat/checkout", "example.com/shop:12")
	provision(t, first, "acme/docs", 7, "fix/search", "example.com/docs:7")
	provision(t, first, "acme/api", 231, "feat/rate-limits", node.InvalidImage.Image())
	wishList := provision(t, first, "acme/shop", 15, "feat/wish-list", node.NoImage.Image())
	other := provision(t, first, "other/blog", 3, "main", "example.com/blog:3")
	b := newBrowser(t)

	b.do(chromedp.Navigate(f.at("pr-12.postern.test")))
	b.do(chromedp.Navigate(console))
	b.sees("Sign in to Postern")
	b.looks("single-sign-on")
	b.signInAs(issuer, "visitors")
	b.sees("no grant gives staff:visitors@example.com a role")

	b.do(chromedp.Navigate(console + "/console/environments/" + shop.ID))
	b.signInAs(issuer, "support")
	b.sees("staff:support@example.com", shop.ID, "Objects")
	b.lacks("Extend", "Sleep", "Redeploy", "Reset", "Tear down", "Policies", "Audit")
	b.press("Environments")
	b.sees("acme/shop #12", "2 ready", "1 failed")
	b.lacks(other.ID)
	b.looks("viewer")

	b.do(chromedp.Navigate(f.at("pr-12.postern.test")))
	b.sees("The preview has 0 of the console's cookies.")
	b.do(chromedp.Navigate(console))
	b.sees("staff:support@example.com")
	b.press("Sign out")

	b.signInAs(issuer, "shop")
	b.sees("staff:shop@example.com")
	b.lacks("mine")
	b.press(wishList.ID)
	b.sees("Objects")
	b.press("Sleep")
	b.sees("Wake")
	b.press("Environments")
	b.sees("mine")
	if top := b.value(`document.querySelector("tbody a").textContent`); top != wishList.ID {
		t.Errorf("the first row is %s, and not the one that this user has worked on", top)
	}
	b.looks("mine")
	b.press(shop.ID)
	b.sees("Objects")
	b.press("Tear down…")
	b.sees("with all the data in it")
	b.press("Tear down")
	b.sees("torn down")
	second.Call(t, http.MethodGet, "/v1/environments/"+shop.ID+"/history", nil).Expect(t, http.StatusOK, "staff:shop@example.com")
}

func TestSingleSignOnAndLoginWorkOnLambdaUnderAStage(t *testing.T) {
	t.Parallel()
	f := newFront(t)
	stage := f.URL + "/live"
	postern, issuer := withSignIn(t, stage)
	function := postern.With("POSTERN_API_TOKEN", "").Lambda(t)
	f.routes.Handle("/live/", http.StripPrefix("/live", proxyTo(t, function.Behind(harness.APIGatewayV2))))

	laptop := harness.New(t).With("POSTERN_API_TOKEN", "").With("POSTERN_GATEWAY", stage)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: f.Certificate().Raw})
	laptop = laptop.With("POSTERN_GATEWAY_CA", laptop.WriteFile(t, "ca.pem", string(authority)))
	laptop.WriteFile(t, "app.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}")
	laptop.Run(t, "status").Expect(t, 3, "run postern login")

	login := laptop.Start(t, "login", "--no-browser")
	var page string
	sandboxtest.Eventually(t, func() error {
		if page = regexp.MustCompile(`https://\S+\n`).FindString(login.Output()); page == "" {
			return fmt.Errorf("no page to open: %s", login.Output())
		}
		return nil
	})
	b := newBrowser(t)
	b.do(chromedp.Navigate(strings.TrimSpace(page)))
	b.signInAs(issuer, "shop")
	b.sees("It will act as staff:shop@example.com.")
	b.looks("login")
	b.press("Log in")
	b.sees("go back to the terminal")
	must.Succeed(t, login.Wait())

	var made preview.Environment
	laptop.Run(t, "provision", "-f", "app.yaml", "--repo", "acme/shop", "--pr", "1", "-o", "json").Expect(t, 0).Decode(t, &made)
	laptop.Run(t, "tick").Expect(t, 1, "this needs the role admin, which staff:shop@example.com does not have")
	laptop.Run(t, "logout").Expect(t, 0)
	laptop.Run(t, "status").Expect(t, 3, "run postern login")

	function.Restart(t)
	b.do(chromedp.Navigate(stage + "/"))
	b.sees("staff:shop@example.com", made.ID)
	b.press("Sign out")
	b.sees("Sign in to Postern")
}
