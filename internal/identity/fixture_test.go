package identity_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/json"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"postern.dev/postern/internal/config/secret"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/identity"
)

type claims = map[string]any

// A provider is an issuer that can rotate its key, go down and misbehave, which the real ones in tests/identity cannot be made to.
type provider struct {
	*httptest.Server

	mutex     sync.Mutex
	key       jose.JSONWebKey
	down      bool
	fetches   int
	overrides claims // of the discovery document
	idToken   string
}

func newProvider(t *testing.T) *provider {
	p := &provider{key: newKey(t)}
	p.Server = httptest.NewServer(p)
	t.Cleanup(p.Close)
	return p
}

func newKey(t *testing.T) jose.JSONWebKey {
	_, key, err := ed25519.GenerateKey(nil)
	must.Succeed(t, err)
	return jose.JSONWebKey{Key: key, KeyID: rand.Text()}
}

func (p *provider) locked(do func()) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	do()
}

func (p *provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	answer := claims{
		"issuer": p.URL, "jwks_uri": p.URL + "/keys", "authorization_endpoint": p.URL + "/auth", "token_endpoint": p.URL + "/token",
	}
	switch r.URL.Path {
	case "/keys":
		answer = claims{"keys": []any{claims{"kty": "of the future"}, p.key.Public()}}
	case "/moved":
		http.Redirect(w, r, "/keys", http.StatusFound)
		return
	case "/token":
		answer = claims{"access_token": "unused", "id_token": p.idToken}
	default:
		p.fetches++
		maps.Copy(answer, p.overrides)
	}
	w.Header().Set("Content-Type", "application/json")
	if p.down {
		w.WriteHeader(http.StatusBadGateway)
	}
	_ = json.NewEncoder(w).Encode(answer)
}

func (p *provider) wantFetches(t *testing.T, want int) {
	t.Helper()
	p.locked(func() {
		if p.fetches != want {
			t.Errorf("the issuer was asked %d times, want %d", p.fetches, want)
		}
	})
}

// A fixture is an authority over two issuers, with a clock that the test moves.
type fixture struct {
	*testing.T
	*identity.Authority
	staff, ci *provider
	options   identity.Options
	now       time.Time
}

func newFixture(t *testing.T, grants ...identity.Grant) *fixture {
	fx := &fixture{T: t, staff: newProvider(t), ci: newProvider(t), now: time.Unix(1_800_000_000, 0)}
	fx.options = identity.Options{
		Module: "postern", Secrets: &secret.Resolver{}, Log: slog.New(slog.DiscardHandler), Now: func() time.Time { return fx.now },
		Config: identity.Config{Grants: grants, Issuers: map[string]identity.Issuer{"ci": {URL: fx.ci.URL, Audience: "postern"}}},
	}
	fx.setClientSecrets("the first of the client's secrets")
	return fx
}

// setClientSecrets starts another replica.
func (fx *fixture) setClientSecrets(lines string) {
	file := filepath.Join(fx.TempDir(), "secret")
	must.Succeed(fx, os.WriteFile(file, []byte(lines), 0o600))
	fx.options.Issuers["staff"] = identity.Issuer{URL: fx.staff.URL, Audience: "postern", ClientSecret: secret.Ref{File: file}}
	fx.Authority = must.Get(identity.New(fx.options))(fx)
}

func (fx *fixture) token(from *provider, more claims) string {
	return fx.sign(jose.SigningKey{Algorithm: jose.EdDSA, Key: from.key}, from, more)
}

func (fx *fixture) sign(key jose.SigningKey, from *provider, more claims) string {
	all := claims{"iss": from.URL, "aud": "postern", "sub": "subject", "exp": fx.now.Add(24 * time.Hour).Unix()}
	maps.Copy(all, more)
	signer := must.Get(jose.NewSigner(key, nil))(fx)
	return must.Get(jwt.Signed(signer).Claims(all).Serialize())(fx)
}

func (fx *fixture) accepts(what, token string) {
	fx.Helper()
	if _, err := fx.Authenticate(fx.Context(), token); err != nil {
		fx.Errorf("%s: %v", what, err)
	}
}

func (fx *fixture) refuses(what, token string, want fault.Kind) {
	fx.Helper()
	who, err := fx.Authenticate(fx.Context(), token)
	if err == nil || fault.KindOf(err) != want || who.Name != "" || len(who.Rights) > 0 {
		fx.Errorf("%s: got %+v and %v, want an error of kind %v", what, who, err, want)
	}
}
