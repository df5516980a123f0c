package identity

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4/jwt"
	"golang.org/x/oauth2"

	"postern.dev/postern/internal/fault"
)

// How long each step lasts.
const (
	SignInLifetime    = 10 * time.Minute
	SessionLifetime   = 12 * time.Hour
	loginCodeLifetime = 5 * time.Minute
)

// A Session is a person who has signed in.
type Session struct {
	Identity
	// ID is random, and only the session's holder knows it.
	ID     string
	Expiry time.Time
}

// SignInIssuers names the issuers that offer sign-in.
func (a *Authority) SignInIssuers() (names []string) {
	for name, issuer := range a.issuers {
		if !issuer.ClientSecret.IsZero() {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// BeginSignIn gives the issuer's page to send the browser to, and a token that the browser must bring back to callback.
func (a *Authority) BeginSignIn(ctx context.Context, issuer, callback, next string) (page, pending string, _ error) {
	if !slices.Contains(a.SignInIssuers(), issuer) {
		return "", "", fault.NotFound.Errorf("no issuer named %.60q offers sign-in", issuer)
	}
	client, err := a.oauthClient(ctx, issuer, callback)
	if err != nil {
		return "", "", err
	}
	content := sealed{Identity: Identity{Issuer: issuer}, Verifier: oauth2.GenerateVerifier(), Next: next}
	pending, state, err := a.seal(ctx, forSignIn, a.options.Now().Add(SignInLifetime), content)
	return client.AuthCodeURL(state, oidc.Nonce(state), oauth2.S256ChallengeOption(content.Verifier)), pending, err
}

// FinishSignIn trades the issuer's answer for an identity, and gives back BeginSignIn's next.
func (a *Authority) FinishSignIn(ctx context.Context, pending, callback string, answer url.Values) (_ Identity, next string, _ error) {
	begun, err := a.open(ctx, forSignIn, pending)
	if err != nil {
		return Identity{}, "", err
	}
	issuer := a.issuers[begun.Identity.Issuer]
	switch {
	case answer.Get("state") != begun.ID, answer.Has("iss") && answer.Get("iss") != issuer.URL:
		return Identity{}, "", fault.Unauthorized.Errorf("this browser did not begin that sign-in, or has begun another since")
	case answer.Has("error"):
		return Identity{}, "", fault.Unauthorized.Errorf("%s refused the sign-in: %.60s", issuer.name, answer.Get("error"))
	}

	idToken, err := a.exchange(ctx, issuer, callback, answer.Get("code"), begun.Verifier)
	if err != nil {
		return Identity{}, "", err
	}
	who, nonce, err := a.verify(ctx, issuer, idToken)
	if err == nil && nonce != begun.ID {
		return Identity{}, "", fault.Unauthorized.Errorf("the token of %s is for another sign-in", issuer.name)
	}
	return who, begun.Next, err
}

func (a *Authority) exchange(ctx context.Context, issuer *issuer, callback, code, verifier string) (idToken string, _ error) {
	client, err := a.oauthClient(ctx, issuer.name, callback)
	if err != nil {
		return "", err
	}
	tokens, err := client.Exchange(oidc.ClientContext(ctx, issuer.client), code, oauth2.VerifierOption(verifier))
	if refusal, refused := errors.AsType[*oauth2.RetrieveError](err); refused { // its text may quote the request, with the secret
		return "", fault.Unauthorized.Errorf("%s refused the code: %d %.60s", issuer.name, refusal.Response.StatusCode, refusal.ErrorCode)
	}
	if err != nil {
		a.options.Log.ErrorContext(ctx, "cannot finish a sign-in", "issuer", issuer.name, "error", err)
		return "", fault.Unavailable.Errorf("the gateway cannot reach the issuer %s; its log says why", issuer.name)
	}
	idToken, _ = tokens.Extra("id_token").(string)
	return idToken, nil
}

func (a *Authority) oauthClient(ctx context.Context, name, callback string) (*oauth2.Config, error) {
	issuer := a.issuers[name]
	published, err := issuer.published(ctx, "")
	if err != nil {
		return nil, err
	}
	if !isProtected(published.endpoint.AuthURL) {
		return nil, fault.Unavailable.Errorf("the issuer %s publishes no HTTPS page to sign in at", name)
	}
	secrets, err := a.clientSecrets(ctx, name)
	if err != nil {
		return nil, err
	}

	scopes := issuer.Scopes
	if len(scopes) == 0 {
		unlisted := func(scope string) bool { return !slices.Contains(published.scopes, scope) }
		scopes = slices.DeleteFunc([]string{"profile", "email", "groups"}, unlisted)
	}
	return &oauth2.Config{
		ClientID: issuer.Audience, ClientSecret: secrets[0], Endpoint: published.endpoint, RedirectURL: callback,
		Scopes: append([]string{oidc.ScopeOpenID}, scopes...),
	}, nil
}

// NewSession gives the token for a browser's cookie.
func (a *Authority) NewSession(ctx context.Context, who Identity) (string, error) {
	token, _, err := a.seal(ctx, forSession, a.options.Now().Add(SessionLifetime), sealed{Identity: who})
	return token, err
}

// Session reads a token of [Authority.NewSession].
func (a *Authority) Session(ctx context.Context, token string) (Session, error) {
	opened, err := a.open(ctx, forSession, token)
	return Session{Identity: opened.Identity, ID: opened.ID, Expiry: opened.Expiry.Time()}, err
}

// LoginCode gives a code that is of use only to the postern login that made the PKCE challenge.
func (a *Authority) LoginCode(ctx context.Context, session Session, challenge string) (string, error) {
	content := sealed{Identity: session.Identity, Challenge: challenge, SessionEnds: jwt.NewNumericDate(session.Expiry)}
	code, _, err := a.seal(ctx, forLoginCode, a.options.Now().Add(loginCodeLifetime), content)
	return code, err
}

// RedeemLoginCode gives a bearer token, which ends with the session that gave the code.
func (a *Authority) RedeemLoginCode(ctx context.Context, code, verifier string) (token string, _ Session, _ error) {
	opened, err := a.open(ctx, forLoginCode, code)
	if err != nil {
		return "", Session{}, err
	}
	if oauth2.S256ChallengeFromVerifier(verifier) != opened.Challenge {
		return "", Session{}, fault.Unauthorized.Errorf("the code is for another login")
	}
	session := Session{Identity: opened.Identity, Expiry: opened.SessionEnds.Time()}
	token, session.ID, err = a.seal(ctx, forCommandLine, session.Expiry, sealed{Identity: opened.Identity})
	return token, session, err
}
