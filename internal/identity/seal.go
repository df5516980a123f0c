package identity

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"slices"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"postern.dev/postern/internal/fault"
)

const (
	sealAlgorithm = jose.HS256
	// Anyone can get a sealed token by beginning a sign-in, and then guess at the secret offline.
	minSecretLength = 20
)

// A purpose is the audience of a token that Postern signs, so that none can stand in for another.
type purpose string

const (
	forSignIn      purpose = "sign-in"
	forSession     purpose = "session"
	forLoginCode   purpose = "login-code"
	forCommandLine purpose = "command-line"
)

// A sealed is a token that Postern signs with its issuer's client secret. Any replica can check it, so nothing is stored.
type sealed struct {
	jwt.Claims
	Identity Identity `json:"identity"`

	// These are of a sign-in that is under way.
	Verifier string `json:"verifier,omitempty"`
	Next     string `json:"next,omitempty"`
	// These are of a code for postern login.
	Challenge   string           `json:"challenge,omitempty"`
	SessionEnds *jwt.NumericDate `json:"sessionEnds,omitempty"`
}

var errNotSealed = fault.Unauthorized.Errorf("the sign-in has expired, or is not this gateway's; sign in again")

func (a *Authority) ownName() string { return "urn:postern:" + string(a.options.Module) }

// seal gives the token, and its random id.
func (a *Authority) seal(ctx context.Context, use purpose, expiry time.Time, content sealed) (token, id string, _ error) {
	secrets, err := a.clientSecrets(ctx, content.Identity.Issuer)
	if err != nil {
		return "", "", err
	}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: sealAlgorithm, Key: keyOf(secrets[0])}, nil)
	if err != nil {
		return "", "", err
	}
	content.Claims = jwt.Claims{Issuer: a.ownName(), Audience: jwt.Audience{string(use)}, Expiry: jwt.NewNumericDate(expiry), ID: rand.Text()}
	token, err = jwt.Signed(signer).Claims(content).Serialize()
	return token, content.ID, err
}

func (a *Authority) open(ctx context.Context, use purpose, token string) (sealed, error) {
	var unchecked sealed
	parsed, err := jwt.ParseSigned(token, []jose.SignatureAlgorithm{sealAlgorithm})
	if err != nil || parsed.UnsafeClaimsWithoutVerification(&unchecked) != nil {
		return sealed{}, errNotSealed
	}
	secrets, err := a.clientSecrets(ctx, unchecked.Identity.Issuer)
	if err != nil {
		return sealed{}, err
	}

	expected := jwt.Expected{Issuer: a.ownName(), AnyAudience: jwt.Audience{string(use)}, Time: a.options.Now()}
	for _, secret := range secrets {
		var content sealed
		if parsed.Claims(keyOf(secret), &content) == nil && content.ValidateWithLeeway(expected, 0) == nil {
			return content, nil
		}
	}
	return sealed{}, errNotSealed
}

// keyOf gives a secret of any length the length that HS256 wants.
func keyOf(secret string) []byte {
	key := sha256.Sum256([]byte(secret))
	return key[:]
}

// clientSecrets gives the current one first, and others during a rotation.
func (a *Authority) clientSecrets(ctx context.Context, name string) ([]string, error) {
	if a.options.Issuers[name].ClientSecret.IsZero() {
		return nil, errNotSealed
	}
	secrets, err := a.readClientSecrets(ctx, name)
	if err != nil { // the caller is not authenticated yet, so the cause goes only to the log
		a.options.Log.ErrorContext(ctx, "cannot read a client secret", "issuer", name, "error", err)
		return nil, fault.Unavailable.Errorf("the gateway cannot read the client secret of %s; its log says why", name)
	}
	return secrets, nil
}

func (a *Authority) readClientSecrets(ctx context.Context, name string) ([]string, error) {
	secrets, err := a.options.Secrets.Values(ctx, a.options.Issuers[name].ClientSecret)
	if slices.ContainsFunc(secrets, func(secret string) bool { return len(secret) < minSecretLength }) {
		return nil, fault.Invalid.Errorf("it signs the sessions, so it must be random and have at least %d characters", minSecretLength)
	}
	return secrets, err
}
