package console

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/identity"
	"postern.dev/postern/internal/identity/caller"
	"postern.dev/postern/internal/identity/credential"
)

const (
	// LoginPath is where postern login trades its code for a token.
	LoginPath    = "/v1/login"
	callbackPath = "/console/callback"
)

var errNoSignIn = fault.NotFound.Errorf("This gateway has no single sign-on.")

func (c *console) callbackURL() string { return strings.TrimRight(c.options.URL, "/") + callbackPath }

// beginSignIn is reached by a link, because the content security policy lets no form lead to another origin.
func (c *console) beginSignIn(ctx context.Context, r *pageRequest) (functions.Response, error) {
	if c.options.Authority == nil {
		return functions.Response{}, errNoSignIn
	}
	next := returnPath().FindString(r.call.Query.Get("next"))
	page, pending, err := c.options.Authority.BeginSignIn(ctx, r.call.Params["issuer"], c.callbackURL(), next)
	if err != nil {
		return functions.Response{}, err
	}
	away := functions.Response{Status: http.StatusSeeOther, Header: http.Header{"Location": {page}}}
	return c.cookie(signInCookie, c.usesTLS()).set(away, pending, identity.SignInLifetime), nil
}

// finishSignIn leaves the sign-in's cookie to expire, because a load balancer in front of Lambda may pass on only one cookie.
func (c *console) finishSignIn(ctx context.Context, r *pageRequest) (functions.Response, error) {
	authority := c.options.Authority
	if authority == nil {
		return functions.Response{}, errNoSignIn
	}
	who, next, err := authority.FinishSignIn(ctx, c.cookie(signInCookie, c.usesTLS()).read(r), c.callbackURL(), r.call.Query)
	if err != nil {
		return functions.Response{}, err
	}
	if _, err := caller.Admit(ctx, authority.Caller(who), caller.Viewer); err != nil {
		return functions.Response{}, err
	}

	session, err := authority.NewSession(ctx, who)
	if err != nil {
		return functions.Response{}, err
	}
	if len(session) > maxCookieBytes {
		return functions.Response{}, fault.TooLarge.Errorf("The claims that the grants use are too many for a cookie.")
	}
	return c.cookie(sessionCookie, c.usesTLS()).set(r.redirect(next), session, identity.SessionLifetime), nil
}

// offerLogin shows a link that takes a code to postern login. Following it is the user's consent.
func (c *console) offerLogin(ctx context.Context, r *pageRequest) (functions.Response, error) {
	if r.session == nil {
		return functions.Response{}, fault.Denied.Errorf("postern login needs single sign-on, and this session is the API token's.")
	}
	query := r.call.Query
	port, err := strconv.ParseUint(query.Get("port"), 10, 16)
	if err != nil || query.Get("challenge") == "" {
		return functions.Response{}, fault.Invalid.Errorf("Open the whole address that postern login printed.")
	}
	code, err := c.options.Authority.LoginCode(ctx, *r.session, query.Get("challenge"))
	if err != nil {
		return functions.Response{}, err
	}
	answer := url.Values{"code": {code}, "state": {query.Get("state")}}
	back := url.URL{Scheme: "http", Host: "127.0.0.1:" + strconv.FormatUint(port, 10), Path: "/", RawQuery: answer.Encode()}
	return c.render(r, http.StatusOK, "login", "Log in the command line", back.String())
}

func (c *console) redeemLogin(ctx context.Context, call functions.Request) (functions.Response, error) {
	authority := c.options.Authority
	if authority == nil {
		return functions.Response{}, errNoSignIn
	}
	redemption, err := functions.Decode[credential.Redemption](call)
	if err != nil {
		return functions.Response{}, err
	}
	token, session, err := authority.RedeemLoginCode(ctx, redemption.Code, redemption.Verifier)
	if err != nil {
		return functions.Response{}, err
	}
	_, err = caller.Admit(ctx, authority.Caller(session.Identity), caller.Viewer)
	return functions.Answer(credential.Issued{Login: credential.Login{Name: session.Name, ExpiresAt: session.Expiry}, Token: token}, err)
}
