package harness

import (
	"maps"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/oauth2-proxy/mockoidc"

	"postern.dev/postern/internal/fault/must"
)

// An Issuer is the OpenID provider that oauth2-proxy publishes for tests, on loopback. It checks the client's secret
// and PKCE, and in place of a password form signs in whoever [Issuer.Expect] has named.
type Issuer struct {
	URL, ClientID, ClientSecret string

	provider *mockoidc.MockOIDC
}

// StartIssuer starts one, which is stopped after the test.
func StartIssuer(t testing.TB) *Issuer {
	t.Helper()
	provider := must.Get(mockoidc.Run())(t)
	t.Cleanup(func() { _ = provider.Server.Close() })
	must.Get(provider.Keypair.KeyID())(t) // its first call writes, with no lock
	return &Issuer{URL: provider.Issuer(), ClientID: provider.ClientID, ClientSecret: provider.ClientSecret, provider: provider}
}

// Expect makes the next sign-in that of GROUP@example.com, a member of the group.
func (i *Issuer) Expect(group string) {
	user := mockoidc.MockUser{Subject: "id-" + group, Email: group + "@example.com", EmailVerified: true, Groups: []string{group}}
	i.provider.QueueUser(&user)
}

// Token signs claims, as a forge does for a job.
func (i *Issuer) Token(audience string, claims map[string]any) (string, error) {
	all := jwt.MapClaims{"iss": i.URL, "aud": audience, "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(all, claims)
	return i.provider.Keypair.SignJWT(all)
}

// SignIn does what a browser would, for the issuer of this name, and gives the console's last answer.
func (i *Issuer) SignIn(t testing.TB, console Endpoint, name, group string) Reply {
	t.Helper()
	begun := console.Call(t, http.MethodGet, "/console/sign-in/"+name, nil).Expect(t, http.StatusSeeOther)
	i.Expect(group)
	issuer := Endpoint{Client: console.Client}
	answer := issuer.Call(t, http.MethodGet, begun.Header.Get("Location"), nil).Expect(t, http.StatusFound)
	callback := must.Get(url.Parse(answer.Header.Get("Location")))(t)
	return console.WithCookieOf(begun).Call(t, http.MethodGet, callback.RequestURI(), nil)
}

// WithCookieOf returns a copy that sends the cookie that a reply set, and no other.
func (e Endpoint) WithCookieOf(reply Reply) Endpoint {
	cookie, _, _ := strings.Cut(reply.Header.Get("Set-Cookie"), ";")
	e.Header = http.Header{"Cookie": {cookie}}
	return e
}
