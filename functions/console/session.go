package console

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/document/lazy"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/identity/caller"
)

// A session of the API token is "expiry.nonce.signature", signed with the API token that opened
// it. So any replica can check it, and retiring a token ends its sessions.
const sessionLifetime = 12 * time.Hour

// returnPath is where signing in may lead: one of the console's own pages.
var returnPath = lazy.Regexp(`^console/([a-z]+(/[a-z0-9-]+(/logs)?)?|login\?[\w=&-]{1,200})$`)

var tokenHolder = caller.Administrator("console")

type signInPage struct {
	Configured bool
	// Issuers are reached under URL, so that the sign-in's cookie is set on the host to which they return.
	Issuers []string
	URL     string
	Next    string
	Problem string
}

func (c *console) sign(token, purpose, text string) string {
	mac := hmac.New(sha256.New, []byte(token))
	mac.Write([]byte(strings.Join([]string{"console", string(c.options.Module), purpose, text}, "\x00")))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

func constantTimeEqual(a, b string) bool { return hmac.Equal([]byte(a), []byte(b)) }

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

// signedIn guards a page with the cookie and a role, and a form also with the session's own CSRF token.
func (c *console) signedIn(role caller.Role, page pageHandler) pageHandler {
	return func(ctx context.Context, r *pageRequest) (functions.Response, error) {
		if err := c.readSession(ctx, r); err != nil {
			return functions.Response{}, err
		}
		if r.csrf == "" {
			return c.showSignIn(r, r.returnPath(), "")
		}

		ctx, err := caller.Admit(ctx, r.caller, role)
		switch {
		case err != nil:
			return functions.Response{}, err
		case r.posted && !constantTimeEqual(r.form.Get("csrf"), r.csrf):
			return functions.Response{}, fault.Denied.Errorf("The form is from another session. Reload the page and try again.")
		}
		return page(ctx, r)
	}
}

// returnPath keeps the query of the one page that is nothing without it. An action leads back to its environment.
func (r *pageRequest) returnPath() string {
	switch {
	case r.path == "console/login":
		return r.path + "?" + r.call.Query.Encode()
	case r.call.Params["id"] != "" && !returnPath().MatchString(r.path):
		return r.environmentPath()
	}
	return r.path
}

// readSession fills in who has signed in, if anyone has. A session counts only while a grant gives it a role.
func (c *console) readSession(ctx context.Context, r *pageRequest) error {
	if authority := c.options.Authority; authority != nil {
		held := c.cookie(sessionCookie, c.usesTLS())
		session, err := authority.Session(ctx, held.read(r))
		if fault.KindOf(err) == fault.Unavailable {
			return err
		}
		if who := authority.Caller(session.Identity); err == nil && who.Has(caller.Viewer) {
			r.caller, r.session, r.cookie, r.csrf = who, &session, held, session.ID
			return nil
		}
	}

	tokens, err := c.tokens(ctx)
	for _, secure := range []bool{true, c.usesTLS()} {
		held := c.cookie(sessionCookie, secure)
		for _, value := range held.values(r) {
			if csrf := c.csrfOf(value, tokens); csrf != "" {
				r.caller, r.cookie, r.csrf = tokenHolder, held, csrf
				return nil
			}
		}
	}
	return err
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
	page := signInPage{Configured: c.options.Tokens != nil, Next: next, Problem: problem, URL: strings.TrimRight(c.options.URL, "/")}
	if c.options.Authority != nil {
		page.Issuers = c.options.Authority.SignInIssuers()
	}
	return c.render(r, http.StatusUnauthorized, "sign-in", "Sign in", page)
}

func (c *console) signIn(ctx context.Context, r *pageRequest) (functions.Response, error) {
	tokens, err := c.tokens(ctx)
	if err != nil {
		return functions.Response{}, err
	}

	next := returnPath().FindString(r.form.Get("next"))
	claim := strconv.FormatInt(c.options.Now().Add(sessionLifetime).Unix(), 10) + "." + rand.Text()
	signature := c.sign(strings.TrimSpace(r.form.Get("token")), "session", claim)
	if !slices.ContainsFunc(tokens, func(token string) bool { return constantTimeEqual(signature, c.sign(token, "session", claim)) }) {
		return c.showSignIn(r, next, "That is not this gateway's API token.")
	}
	_, err = caller.Admit(ctx, tokenHolder, caller.Admin)
	return c.tokenCookie(r).set(r.redirect(next), claim+"."+signature, sessionLifetime), err
}

func (c *console) signOut(_ context.Context, r *pageRequest) (functions.Response, error) {
	return r.cookie.set(r.redirect(""), "", -time.Second), nil
}

// tokenCookie goes by the form's origin, since behind a proxy only the browser knows whether it used TLS.
func (c *console) tokenCookie(r *pageRequest) cookie {
	return c.cookie(sessionCookie, c.usesTLS() || !strings.HasPrefix(r.call.Header.Get("Origin"), "http://"))
}
