package console

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/fault"
)

// A session is "expiry.nonce.signature", signed with the API token that opened
// it. So any replica can check it, and retiring a token ends its sessions.
const sessionLifetime = 12 * time.Hour

// returnPath is where signing in may lead: one of the console's own pages.
var returnPath = regexp.MustCompile(`^console/[a-z]+(/[a-z0-9-]+)?$`)

type signInPage struct {
	Configured bool
	Next       string
	Problem    string
}

func (c *console) sign(token, purpose, text string) string {
	mac := hmac.New(sha256.New, []byte(token))
	mac.Write([]byte(strings.Join([]string{"console", string(c.Module), purpose, text}, "\x00")))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

func same(a, b string) bool { return hmac.Equal([]byte(a), []byte(b)) }

func (c *console) cookieName() string { return string(c.Module) + "-console" }

func (c *console) tokens(ctx context.Context) ([]string, error) {
	if c.Tokens == nil {
		return nil, nil
	}
	tokens, err := c.Tokens(ctx)
	if err != nil { // the visitor is still a stranger
		c.Log.ErrorContext(ctx, "cannot read the API token", "error", err)
		return nil, fault.Unavailable.Errorf("The gateway cannot read its API token. Its log says why.")
	}
	return tokens, nil
}

// signedIn guards a page with the cookie, and a form also with the session's own CSRF token.
func (c *console) signedIn(page pageHandler) pageHandler {
	return func(ctx context.Context, v *visit) (functions.Response, error) {
		tokens, err := c.tokens(ctx)
		if err != nil {
			return functions.Response{}, err
		}
		for _, cookie := range (&http.Request{Header: v.Header}).CookiesNamed(c.cookieName()) {
			v.csrf = cmp.Or(v.csrf, c.csrfOf(cookie.Value, tokens))
		}
		switch {
		case v.csrf == "":
			return render(c, v, http.StatusUnauthorized, "sign-in", "Sign in", signInPage{Configured: c.Tokens != nil, Next: v.here})
		case v.posted && !same(v.form.Get("csrf"), v.csrf):
			return functions.Response{}, fault.Denied.Errorf("The form is from another session. Reload the page and try again.")
		}
		return page(ctx, v)
	}
}

// csrfOf gives a live session's CSRF token, and "" for any other text.
func (c *console) csrfOf(session string, tokens []string) string {
	parts := strings.Split(session, ".")
	if expiry, err := strconv.ParseInt(parts[0], 10, 64); len(parts) != 3 || err != nil || c.Now().Unix() >= expiry {
		return ""
	}
	claim := parts[0] + "." + parts[1]
	for _, token := range tokens {
		if same(parts[2], c.sign(token, "session", claim)) {
			return c.sign(token, "csrf", claim)
		}
	}
	return ""
}

func (c *console) signIn(ctx context.Context, v *visit) (functions.Response, error) {
	tokens, err := c.tokens(ctx)
	if err != nil {
		return functions.Response{}, err
	}
	next := returnPath.FindString(v.form.Get("next"))
	claim := strconv.FormatInt(c.Now().Add(sessionLifetime).Unix(), 10) + "." + rand.Text()
	signature := c.sign(strings.TrimSpace(v.form.Get("token")), "session", claim)
	if !slices.ContainsFunc(tokens, func(token string) bool { return same(signature, c.sign(token, "session", claim)) }) {
		c.Log.WarnContext(ctx, "console sign-in refused")
		page := signInPage{Configured: c.Tokens != nil, Next: next, Problem: "That is not this gateway's API token."}
		return render(c, v, http.StatusUnauthorized, "sign-in", "Sign in", page)
	}
	return c.withCookie(v, v.redirect(next), claim+"."+signature, int(sessionLifetime/time.Second)), nil
}

func (c *console) signOut(_ context.Context, v *visit) (functions.Response, error) {
	return c.withCookie(v, v.redirect(""), "", -1), nil
}

func (c *console) withCookie(v *visit, response functions.Response, value string, maxAge int) functions.Response {
	cookie := http.Cookie{
		Name: c.cookieName(), Value: value, Path: "/", MaxAge: maxAge, HttpOnly: true, SameSite: http.SameSiteLaxMode,
		// Behind a proxy only the browser knows whether it used TLS.
		Secure: !strings.HasPrefix(v.Header.Get("Origin"), "http://"),
	}
	response.Header.Set("Set-Cookie", cookie.String())
	return response
}
