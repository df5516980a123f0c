package identity_test

import (
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/google/go-cmp/cmp"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/identity"
	"postern.dev/postern/internal/identity/caller"
)

func TestOnlyAnIssuersOwnLiveTokenIsAccepted(t *testing.T) {
	t.Parallel()
	fx, unlisted := newFixture(t), newProvider(t)
	good := fx.token(fx.ci, nil)
	fx.accepts("a good token", good)
	fx.accepts("one of several audiences", fx.token(fx.ci, claims{"aud": []string{"other", "postern"}}))

	parts, edited := strings.Split(good, "."), strings.Split(fx.token(fx.ci, claims{"sub": "another"}), ".")
	shared := jose.SigningKey{Algorithm: jose.HS256, Key: []byte(fx.ci.key.Public().Key.(ed25519.PublicKey))}
	for what, token := range map[string]string{
		"empty":                   "",
		"expired":                 fx.token(fx.ci, claims{"exp": fx.now.Unix() - 1}),
		"with no expiry":          fx.token(fx.ci, claims{"exp": nil}),
		"not valid yet":           fx.token(fx.ci, claims{"nbf": fx.now.Add(time.Hour).Unix()}),
		"for another audience":    fx.token(fx.ci, claims{"aud": "other"}),
		"with another's key":      fx.token(fx.staff, claims{"iss": fx.ci.URL}),
		"of an unlisted issuer":   fx.token(unlisted, nil),
		"edited":                  parts[0] + "." + edited[1] + "." + parts[2],
		"unsigned":                base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + parts[1] + ".",
		"keyed by the public key": fx.sign(shared, fx.ci, nil),
		"in Postern's own name":   fx.sign(shared, fx.ci, claims{"iss": "urn:postern:postern", "aud": "command-line"}),
	} {
		fx.refuses(what, token, fault.Unauthorized)
	}
	unlisted.wantFetches(t, 0)
	fx.ci.wantFetches(t, 1)
}

func TestKeysFollowARotationAtABoundedRate(t *testing.T) {
	t.Parallel()
	fx := newFixture(t)
	old := fx.token(fx.ci, nil)
	fx.accepts("the first key", old)

	fx.ci.locked(func() { fx.ci.key = newKey(t) })
	fx.now = fx.now.Add(10 * time.Second)
	fx.accepts("the second key", fx.token(fx.ci, nil))
	for range 20 {
		fx.refuses("a withdrawn key", old, fault.Unauthorized)
	}
	fx.ci.wantFetches(t, 2)

	second := fx.token(fx.ci, nil)
	fx.ci.locked(func() { fx.ci.key = newKey(t) })
	fx.now = fx.now.Add(10 * time.Minute)
	fx.refuses("a key that was withdrawn unnoticed", second, fault.Unauthorized)
}

func TestAnIssuerThatIsDownStopsOnlyItsOwnCallers(t *testing.T) {
	t.Parallel()
	fx := newFixture(t)
	token := fx.token(fx.ci, nil)
	fx.accepts("before the outage", token)

	fx.ci.locked(func() { fx.ci.down = true })
	fx.now = fx.now.Add(59 * time.Minute)
	fx.accepts("with the keys that are kept", token)
	fx.now = fx.now.Add(time.Minute)
	for range 20 {
		fx.refuses("once they are too old", token, fault.Unavailable)
	}
	fx.ci.wantFetches(t, 3)
	fx.accepts("another issuer's", fx.token(fx.staff, nil))

	fx.ci.locked(func() { fx.ci.down = false })
	fx.now = fx.now.Add(10 * time.Second)
	fx.accepts("after the outage", token)
}

func TestADiscoveryDocumentCannotLeadAnywhereUnprotected(t *testing.T) {
	t.Parallel()
	fx := newFixture(t)
	for want, overrides := range map[string]claims{
		"over HTTPS only":    {"jwks_uri": strings.Replace(fx.ci.URL, "http", "ftp", 1)},
		"answered 302 Found": {"jwks_uri": fx.ci.URL + "/moved"},
		"did not match":      {"issuer": fx.staff.URL},
		"too large":          {"padding": strings.Repeat("x", 1<<20)},
	} {
		fx.ci.locked(func() { fx.ci.overrides = overrides })
		if _, err := fx.Probe(t.Context(), "ci"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestACallerHasTheGrantsThatItsClaimsMatch(t *testing.T) {
	t.Parallel()
	type needs = map[string]string
	fx := newFixture(t,
		identity.Grant{Issuer: "ci", Claims: needs{"owner_id": "12345678901234567890"}, Role: caller.Developer, RepoFrom: "repository"},
		identity.Grant{Issuer: "ci", Role: caller.Viewer, RepoFrom: "project", Repos: []string{"acme/*"}},
		identity.Grant{Issuer: "ci", Claims: needs{"groups": "platform", "realm/team": "sre"}, Role: caller.Admin},
		identity.Grant{Issuer: "ci", Claims: needs{"email": "root@example.com"}, Role: caller.Admin},
		identity.Grant{Issuer: "staff", Claims: needs{"sub": "subject"}, Role: caller.Admin},
	)
	in := func(role caller.Role, repos ...string) []caller.Right {
		return []caller.Right{{Role: role, Repos: repos}}
	}
	owner, admin := json.Number("12345678901234567890"), in(caller.Admin)
	for name, c := range map[string]struct {
		claims claims
		want   []caller.Right
	}{
		"another issuer's grant":      {nil, nil},
		"a number, with every digit":  {claims{"owner_id": owner, "repository": "a/b"}, in(caller.Developer, "a/b")},
		"no repository":               {claims{"owner_id": owner}, nil},
		"a repository with a star":    {claims{"owner_id": owner, "repository": "a/*"}, nil},
		"a repository that is listed": {claims{"project": "Acme/b"}, in(caller.Viewer, "Acme/b")},
		"one that is not":             {claims{"project": "acme-corp/b"}, nil},
		"a list and a member":         {claims{"groups": []string{"all", "platform"}, "realm": claims{"team": "sre"}}, admin},
		"only one of two claims":      {claims{"groups": "platform"}, nil},
		"an address":                  {claims{"email": "root@example.com", "email_verified": true}, admin},
		"an unverified address":       {claims{"email": "root@example.com", "email_verified": false}, nil},
	} {
		who := must.Get(fx.Authenticate(t.Context(), fx.token(fx.ci, c.claims)))(t)
		if diff := cmp.Diff(c.want, who.Rights); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
