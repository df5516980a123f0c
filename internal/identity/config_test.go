package identity_test

import (
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/identity"
)

func wantProblem(t *testing.T, text, consoleURL, want string) {
	t.Helper()
	var config identity.Config
	must.Succeed(t, yaml.UnmarshalStrict([]byte(text), &config))
	err := config.Validate(consoleURL)
	if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("%s\ngot %v, want %q", text, err, want)
	}
}

func TestAGrantMustSayWhoAndWhere(t *testing.T) {
	t.Parallel()
	const issuers = `issuers:
  github: {url: "https://token.actions.githubusercontent.com", audience: postern}
  gitlab: {url: "https://GitLab.com/", audience: postern}
  google: {url: "https://accounts.google.com", audience: postern}
  staff: {url: "https://login.example.com", audience: postern}
`
	for grant, want := range map[string]string{
		`issuer: github, claims: {repository_owner: acme}, role: developer, repoFrom: repository`: "",
		`issuer: github, role: developer, repoFrom: repository, repos: ["acme/*"]`:                "",
		`issuer: staff, claims: {groups: engineering}, role: viewer, repos: ["acme/*"]`:           "",
		`issuer: staff, claims: {groups: platform}, role: admin`:                                  "",

		`issuer: github, role: developer, repoFrom: repository`:                  "it would admit everyone",
		`issuer: github, role: developer, repoFrom: repository, repos: ["*"]`:    "it would admit everyone",
		`issuer: github, role: developer, repoFrom: head_ref, repos: ["acme/*"]`: "it would admit everyone",
		`issuer: github, claims: {ref: refs/heads/main}, role: admin`:            "it would admit everyone",
		`issuer: gitlab, claims: {ref_protected: "true"}, role: admin`:           "it would admit everyone",
		`issuer: google, claims: {given_name: Admin}, role: admin`:               "it would admit everyone",
		`issuer: staff, claims: {email_verified: "true"}, role: admin`:           "it would admit everyone",
		`issuer: staff, role: viewer, repos: ["*"]`:                              "it would admit everyone",
		`issuer: staff, claims: {groups: ""}, role: admin`:                       "a value is empty",
		`issuer: absent, claims: {groups: a}, role: admin`:                       "not an entry of issuers",
		`issuer: staff, claims: {groups: a}, role: owner`:                        "not viewer, developer or admin",
		`issuer: staff, claims: {groups: a}, role: viewer`:                       "say where the role holds",
		`issuer: staff, claims: {groups: a}, role: admin, repos: [acme/shop]`:    "an admin cannot be limited",
		`issuer: staff, claims: {groups: a}, role: developer, repos: ["acme*"]`:  "is not OWNER/NAME",
		`issuer: staff, claims: {groups: a}, role: developer, repos: ["*/shop"]`: "is not OWNER/NAME",
	} {
		wantProblem(t, issuers+"grants: [{"+grant+"}]", "", want)
	}
}

func TestAnIssuerNeedsAnAudienceAndAProtectedAddress(t *testing.T) {
	t.Parallel()
	const signsIn = `url: "https://login.example.com", audience: a, clientSecret: {env: SECRET}`
	for _, c := range []struct{ issuer, consoleURL, want string }{
		{`url: "http://127.0.0.1:5556", audience: a`, "", ""},
		{`url: kubernetes/serviceaccount, audience: a, cluster: true`, "", ""},
		{`url: "http://login.example.com", audience: a`, "", "url: it must start with https://"},
		{`url: "http://localhost.example.com", audience: a`, "", "url: it must start with https://"},
		{`url: "https://user:password@login.example.com", audience: a`, "", "hold no password"},
		{`url: "https://login.example.com"`, "", "audience:"},
		{signsIn, "https://postern.example.com/live", ""},
		{signsIn, "", "needs consoleURL"},
		{signsIn, "http://postern.example.com", "needs consoleURL"},
	} {
		wantProblem(t, "issuers: {staff: {"+c.issuer+"}}", c.consoleURL, c.want)
	}
}
