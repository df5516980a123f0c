package console_test

import (
	"context"
	"log/slog"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"postern.dev/postern/functions"
	"postern.dev/postern/functions/console"
)

// A fixture is a console whose tokens and clock a test can change.
type fixture struct {
	testing.TB
	table  functions.Table
	tokens []string
	now    time.Time
}

func newFixture(t testing.TB) *fixture {
	fx := &fixture{TB: t, tokens: []string{"first"}, now: time.Unix(1_800_000_000, 0)}
	fx.table = functions.Table{console.New(console.Options{
		Module: "postern", Log: slog.New(slog.DiscardHandler),
		Tokens: func(context.Context) ([]string, error) { return fx.tokens, nil },
		Now:    func() time.Time { return fx.now },
	})}
	return fx
}

func (fx *fixture) call(method, path string, header http.Header, form url.Values) functions.Response {
	response, err := fx.table.Call(context.Background(), method, path, functions.Request{Header: header, Body: []byte(form.Encode())})
	if err != nil {
		fx.Fatal(err)
	}
	return response
}

func (fx *fixture) signIn(token string) (cookie string) {
	cookie, _, _ = strings.Cut(fx.call(http.MethodPost, "/console/sign-in", nil, url.Values{"token": {token}}).Header.Get("Set-Cookie"), ";")
	return cookie
}

// csrf is empty if the cookie does not open a page.
func (fx *fixture) csrf(cookie string) string {
	page := fx.call(http.MethodGet, "/console/check", http.Header{"Cookie": {cookie}}, nil)
	if found := regexp.MustCompile(`name="csrf" value="([^"]+)"`).FindSubmatch(page.Body); found != nil {
		return string(found[1])
	}
	return ""
}

func TestEveryPageButTheAssetsAndSingleSignOnNeedsASession(t *testing.T) {
	open := []string{"/console/assets/{name}", "/console/sign-in/{issuer}", "/console/callback"}
	leadToFirstPage := []string{"GET /console", "GET /console/", "GET /console/sign-in"}
	fx := newFixture(t)
	for _, route := range fx.table[0].Routes {
		if route.Path == console.LoginPath { // it is no page
			continue
		}
		response := fx.call(route.Method, route.Path, nil, nil)
		isOpen := slices.Contains(open, route.Path) || slices.Contains(leadToFirstPage, route.Method+" "+route.Path)
		if response.Status != http.StatusUnauthorized && !isOpen {
			t.Errorf("%s %s gave %d", route.Method, route.Path, response.Status)
		}
		policy := response.Header.Get("Content-Security-Policy")
		if !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s %s has the policy %q", route.Method, route.Path, policy)
		}
	}
}

func TestASessionEndsWithItsTimeOrItsToken(t *testing.T) {
	fx := newFixture(t)
	if fx.signIn("wrong") != "" || fx.signIn("") != "" {
		t.Fatal("a wrong token gave a cookie")
	}
	cookie, started := fx.signIn(" first\n"), fx.now
	for _, step := range []struct {
		name, cookie string
		tokens       []string
		after        time.Duration
		open         bool
	}{
		{"fresh", cookie, []string{"first"}, 0, true},
		{"during a rotation", cookie, []string{"second", "first"}, 11 * time.Hour, true},
		{"after a rotation", cookie, []string{"second"}, 0, false},
		{"expired", cookie, []string{"first"}, 12 * time.Hour, false},
		{"with its expiry edited", strings.Replace(cookie, "=18", "=19", 1), []string{"first"}, 12 * time.Hour, false},
	} {
		fx.tokens, fx.now = step.tokens, started.Add(step.after)
		if open := fx.csrf(step.cookie) != ""; open != step.open {
			t.Errorf("%s: open is %t", step.name, open)
		}
	}
}

func TestAFormMustComeFromThisSessionAndThisSite(t *testing.T) {
	fx := newFixture(t)
	cookie, other := fx.signIn("first"), fx.signIn("first")
	for name, c := range map[string]struct {
		csrf, site string
		want       int
	}{
		"its own":           {fx.csrf(cookie), "same-origin", http.StatusSeeOther},
		"no token":          {"", "same-origin", http.StatusForbidden},
		"another session's": {fx.csrf(other), "same-origin", http.StatusForbidden},
		"a sibling domain":  {fx.csrf(cookie), "same-site", http.StatusForbidden},
	} {
		header := http.Header{"Cookie": {cookie}, "Sec-Fetch-Site": {c.site}}
		if got := fx.call(http.MethodPost, "/console/sign-out", header, url.Values{"csrf": {c.csrf}}); got.Status != c.want {
			t.Errorf("%s: got %d, want %d", name, got.Status, c.want)
		}
	}
}

func TestSigningInLeadsOnlyToTheConsole(t *testing.T) {
	fx := newFixture(t)
	for next, want := range map[string]string{
		"console/environments/shop-1": "./../console/environments/shop-1", "console/environments/shop-1/teardown": "./../",
		"//example.com": "./../", "console/check\nSet-Cookie: a=b": "./../",
	} {
		header := http.Header{"Origin": {"https://postern.example.com"}}
		response := fx.call(http.MethodPost, "/console/sign-in", header, url.Values{"token": {"first"}, "next": {next}})
		if got := response.Header.Get("Location"); got != want {
			t.Errorf("%q led to %q, want %q", next, got, want)
		}
		if cookie := response.Header.Get("Set-Cookie"); !strings.HasSuffix(cookie, "HttpOnly; Secure; SameSite=Lax") {
			t.Errorf("the cookie is %q", cookie)
		}
	}
}

func FuzzCookie(f *testing.F) {
	for _, seed := range []string{"", "..", "9999999999.a.", "9999999999.a.b.c", "-1.a.b"} {
		f.Add(seed)
	}
	fx := newFixture(f)
	f.Fuzz(func(t *testing.T, value string) {
		if fx.csrf("postern-console="+value) != "" {
			t.Errorf("%q opens the console", value)
		}
	})
}
