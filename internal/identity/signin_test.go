package identity_test

import (
	"net/url"
	"strings"
	"testing"
	"time"

	"golang.org/x/oauth2"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/identity"
	"postern.dev/postern/internal/identity/caller"
)

const callback = "https://postern.example.com/console/callback"

var member = identity.Identity{Issuer: "staff", Name: "staff:member", Claims: map[string][]string{"groups": {"platform"}}}

func (fx *fixture) begin() (asked url.Values, pending string) {
	page, pending, err := fx.BeginSignIn(fx.Context(), "staff", callback, "next")
	must.Succeed(fx, err)
	return must.Get(url.Parse(page))(fx).Query(), pending
}

func TestASignInFinishesOnlyWhereItBegan(t *testing.T) {
	t.Parallel()
	fx := newFixture(t)
	asked, pending := fx.begin()
	another, _ := fx.begin()
	if asked.Get("code_challenge_method") != "S256" || asked.Get("code_challenge") == another.Get("code_challenge") {
		t.Errorf("PKCE is not asked for afresh: %v", asked)
	}

	state, nonce := "state="+asked.Get("state"), asked.Get("nonce")
	for _, c := range []struct {
		name, pending, answer, nonce, refusal string
		after                                 time.Duration
	}{
		{name: "its own", pending: pending, answer: state, nonce: nonce},
		{name: "no cookie", answer: state, nonce: nonce, refusal: "sign in again"},
		{name: "another's state", pending: pending, answer: "state=" + another.Get("state"), nonce: nonce, refusal: "did not begin"},
		{name: "another issuer's answer", pending: pending, answer: state + "&iss=" + fx.ci.URL, nonce: nonce, refusal: "did not begin"},
		{name: "another's token", pending: pending, answer: state, nonce: another.Get("nonce"), refusal: "for another sign-in"},
		{name: "a refusal", pending: pending, answer: state + "&error=access_denied", refusal: "refused the sign-in: access_denied"},
		{name: "too late", pending: pending, answer: state, nonce: nonce, after: 11 * time.Minute, refusal: "has expired"},
	} {
		fx.now = fx.now.Add(c.after)
		fx.staff.locked(func() { fx.staff.idToken = fx.token(fx.staff, claims{"nonce": c.nonce}) })
		who, next, err := fx.FinishSignIn(t.Context(), c.pending, callback, must.Get(url.ParseQuery(c.answer))(t))
		switch {
		case c.refusal == "" && (err != nil || who.Name != "staff:subject" || next != "next"):
			t.Errorf("%s: got %+v, %q, %v", c.name, who, next, err)
		case c.refusal != "" && (fault.KindOf(err) != fault.Unauthorized || !strings.Contains(err.Error(), c.refusal)):
			t.Errorf("%s: got %v, want %q", c.name, err, c.refusal)
		}
	}
}

func TestNoSealedTokenStandsInForAnother(t *testing.T) {
	t.Parallel()
	fx := newFixture(t)
	_, pending := fx.begin()
	cookie := must.Get(fx.NewSession(t.Context(), member))(t)
	session := must.Get(fx.Session(t.Context(), cookie))(t)
	code := must.Get(fx.LoginCode(t.Context(), session, oauth2.S256ChallengeFromVerifier("verifier")))(t)
	bearer, _, err := fx.RedeemLoginCode(t.Context(), code, "verifier")
	must.Succeed(t, err)

	for name, token := range map[string]string{"pending": pending, "cookie": cookie, "code": code, "bearer": bearer} {
		_, asBearer := fx.Authenticate(t.Context(), token)
		_, asCookie := fx.Session(t.Context(), token)
		_, _, asCode := fx.RedeemLoginCode(t.Context(), token, "verifier")
		for use, err := range map[string]error{"bearer": asBearer, "cookie": asCookie, "code": asCode} {
			if (err == nil) != (use == name) {
				t.Errorf("the %s as a %s: %v", name, use, err)
			}
		}
	}
	if _, _, err := fx.RedeemLoginCode(t.Context(), code, "another"); err == nil {
		t.Error("the code was redeemed without its verifier")
	}
	fx.now = session.Expiry.Add(time.Second)
	fx.refuses("after its session", bearer, fault.Unauthorized)
}

func TestASessionEndsWithItsSecretAndItsRoleWithItsGrant(t *testing.T) {
	t.Parallel()
	fx := newFixture(t, identity.Grant{Issuer: "staff", Claims: map[string]string{"groups": "platform"}, Role: caller.Admin})
	cookie := must.Get(fx.NewSession(t.Context(), member))(t)
	isAdmin := func() bool {
		session, err := fx.Session(t.Context(), cookie)
		return err == nil && fx.Caller(session.Identity).Has(caller.Admin)
	}

	fx.setClientSecrets("the second of the client's secrets\nthe first of the client's secrets")
	if !isAdmin() {
		t.Error("the session ended during a rotation")
	}
	fx.setClientSecrets("the second of the client's secrets")
	if isAdmin() {
		t.Error("the session outlasted its secret")
	}
	fx.options.Grants = nil
	fx.setClientSecrets("the first of the client's secrets")
	if isAdmin() {
		t.Error("the role outlasted its grant")
	}
}

func TestAShortClientSecretSignsNothing(t *testing.T) {
	t.Parallel()
	fx := newFixture(t)
	fx.setClientSecrets("guessable")
	if err := fx.CheckClientSecrets(t.Context()); err == nil || !strings.Contains(err.Error(), "issuers.staff.clientSecret") {
		t.Errorf("got %v", err)
	}
	if _, _, err := fx.BeginSignIn(t.Context(), "staff", callback, ""); err == nil {
		t.Error("a sign-in began")
	}
}
