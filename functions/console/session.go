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
	"postern.dev/postern/internal/identity/caller"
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
	mac.Write([]byte(strings.Join([]string{"console", string(c.options.Module), purpose, text}, "\x00")))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

func constantTimeEqual(a, b string) bool { return hmac.Equal([]byte(a), []byte(b)) }

func (c *console) cookieName() string { return string(c.options.Module) + "-console" }

func (c *console) tokens(ctx context.Context) ([]string, error) {
	if c.options.Tokens == nil {
		return nil, nil
	}
	tokens, err := c.options.Tokens(ctx)
	if err != nil { // the user is not signed in yet, so the cause goes only to the log
		c.options.Log.ErrorContext(ctx, "cannot read the API token", "error", err)
		return nil, fault.Unavailable.Errorf("The gateway cannot read its API token. Its log says why.")
	}
	return tokens, nil
}

// signedIn guards a page with the cookie, and a form also with the session's own CSRF token.
func (c *console) signedIn(page pageHandler) pageHandler {
	return func(ctx context.Context, r *pageRequest) (functions.Response, error) {
		tokens, err := c.tokens(ctx)
		if err != nil {
			return functions.Response{}, err
		}
		for _, cookie := range (&http.Request{Header: r.call.Header}).CookiesNamed(c.cookieName()) {
			r.csrf = cmp.Or(r.csrf, c.csrfOf(cookie.Value, tokens))
		}
		switch {
		case r.csrf == "":
			return c.showSignIn(r, r.path, "")
		case r.posted && !constantTimeEqual(r.form.Get("csrf"), r.csrf):
			return functions.Response{}, fault.Denied.Errorf("The form is from another session. Reload the page and try again.")
		}
		return page(caller.With(ctx, "console"), r)
	}
}

// csrfOf gives a live session's CSRF token, and "" for any other text.
func (c *console) csrfOf(session string, tokens []string) string {
	parts := strings.Split(session, ".")
	expiry, err := strconv.ParseInt(parts[0], 10, 64)
	if len(parts) != 3 || err != nil || c.options.Now().Unix() >= expiry {
		return ""
	}

	claim := parts[0] + "." + parts[1]
	for _, token := range tokens {
		if constantTimeEqual(parts[2], c.sign(token, "session", claim)) {
			return c.sign(token, "csrf", claim)
		}
	}
	return ""
}

func (c *console) showSignIn(r *pageRequest, next, problem string) (functions.Response, error) {
	page := signInPage{Configured: c.options.Tokens != nil, Next: next, Problem: problem}
	return c.render(r, http.StatusUnauthorized, "sign-in", "Sign in", page)
}

func (c *console) signIn(ctx context.Context, r *pageRequest) (functions.Response, error) {
	tokens, err := c.tokens(ctx)
	if err != nil {
		return functions.Response{}, err
	}

	next := returnPath.FindString(r.form.Get("next"))
	claim := strconv.FormatInt(c.options.Now().Add(sessionLifetime).Unix(), 10) + "." + rand.Text()
	signature := c.sign(strings.TrimSpace(r.form.Get("token")), "session", claim)
	if !slices.ContainsFunc(tokens, func(token string) bool { return constantTimeEqual(signature, c.sign(token, "session", claim)) }) {
		c.options.Log.WarnContext(ctx, "console sign-in refused")
		return c.showSignIn(r, next, "That is not this gateway's API token.")
	}
	return c.withCookie(r, r.redirect(next), claim+"."+signature, int(sessionLifetime/time.Second)), nil
}

func (c *console) signOut(_ context.Context, r *pageRequest) (functions.Response, error) {
	return c.withCookie(r, r.redirect(""), "", -1), nil
}

func (c *console) withCookie(r *pageRequest, response functions.Response, value string, maxAge int) functions.Response {
	cookie := http.Cookie{
		Name: c.cookieName(), Value: value, Path: "/", MaxAge: maxAge, HttpOnly: true, SameSite: http.SameSiteLaxMode,
		// Behind a proxy only the browser knows whether it used TLS.
		Secure: !strings.HasPrefix(r.call.Header.Get("Origin"), "http://"),
	}
	response.Header.Set("Set-Cookie", cookie.String())
	return response
}
