package identity

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"postern.dev/postern/internal/config/secret"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/identity/caller"
	"postern.dev/postern/internal/naming"
)

// publicKeyAlgorithms are all that an issuer may sign with.
var publicKeyAlgorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

// ErrNotAToken means that a text is no JSON Web Token, and so may be a mistyped API token.
var ErrNotAToken = fault.Unauthorized.Errorf("the token is not a JSON Web Token")

// Options are what an [Authority] works with.
type Options struct {
	Config
	Module  naming.Module
	Secrets *secret.Resolver
	// ClusterKeys reads the default cluster's JSON Web Key Set.
	ClusterKeys func(context.Context) ([]byte, error)
	Log         *slog.Logger
	Now         func() time.Time
}

// An Authority checks tokens against the configured issuers and grants.
type Authority struct {
	options Options
	issuers map[string]*issuer
}

// New makes an authority. It calls no issuer, so one that is down does not stop the start.
func New(options Options) (*Authority, error) {
	a := &Authority{options: options, issuers: map[string]*issuer{}}
	for name, settings := range options.Issuers {
		made, err := newIssuer(name, settings, options)
		if err != nil {
			return nil, fault.Invalid.Errorf("issuers.%s: %w", name, err)
		}
		a.issuers[name] = made
	}
	return a, nil
}

// Authenticate says who holds a bearer token: an issuer's, or one from postern login.
func (a *Authority) Authenticate(ctx context.Context, token string) (caller.Caller, error) {
	// What the token says of itself only chooses who checks it.
	var unchecked jwt.Claims
	parsed, err := jwt.ParseSigned(token, slices.Concat(publicKeyAlgorithms, []jose.SignatureAlgorithm{sealAlgorithm}))
	if err != nil || parsed.UnsafeClaimsWithoutVerification(&unchecked) != nil {
		return caller.Caller{}, ErrNotAToken
	}
	if unchecked.Issuer == a.ownName() {
		opened, err := a.open(ctx, forCommandLine, token)
		return a.Caller(opened.Identity), err
	}

	refusal := fault.Unauthorized.Errorf("the token is from %.100q, which is not among this gateway's issuers", unchecked.Issuer)
	for _, name := range slices.Sorted(maps.Keys(a.issuers)) {
		issuer := a.issuers[name]
		if issuer.URL != unchecked.Issuer {
			continue
		}
		if unchecked.Audience.Contains(issuer.Audience) {
			who, _, err := a.verify(ctx, issuer, token)
			return a.Caller(who), err
		}
		refusal = fault.Unauthorized.Errorf("the token is not for the audience %q", issuer.Audience)
	}
	return caller.Caller{}, refusal
}

// verify checks an issuer's token, and also gives its nonce.
func (a *Authority) verify(ctx context.Context, issuer *issuer, token string) (_ Identity, nonce string, _ error) {
	signed, err := jose.ParseSignedCompact(token, publicKeyAlgorithms)
	if err != nil {
		return Identity{}, "", fault.Unauthorized.Errorf("the token is not signed with a public key's algorithm")
	}
	header := signed.Signatures[0].Header
	published, err := issuer.published(ctx, header.KeyID)
	if err != nil {
		return Identity{}, "", err
	}

	rules := &oidc.Config{ClientID: issuer.Audience, SupportedSigningAlgs: []string{header.Algorithm}, Now: a.options.Now}
	verified, err := oidc.NewVerifier(issuer.URL, published.keySet(header.KeyID), rules).Verify(ctx, token)
	if _, expired := errors.AsType[*oidc.TokenExpiredError](err); expired {
		return Identity{}, "", fault.Unauthorized.Errorf("the token has expired")
	}
	if err != nil {
		return Identity{}, "", fault.Unauthorized.Errorf("the token is not valid: %w", err)
	}

	all, err := claimsOf(verified)
	if err != nil {
		return Identity{}, "", fmt.Errorf("read the token's claims: %w", err)
	}
	return a.identify(issuer.name, all), verified.Nonce, nil
}

func claimsOf(token *oidc.IDToken) (all claims, err error) {
	var payload json.RawMessage
	if err := token.Claims(&payload); err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(payload))
	decoder.UseNumber()
	err = decoder.Decode(&all)
	return all, err
}
