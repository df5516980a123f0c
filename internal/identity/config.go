// Package identity says who holds a token, and what the grants let them do. Start at [Config], then [Authority.Authenticate].
// keys.go keeps each issuer's keys, signin.go is the browser's flow, and seal.go makes the tokens that Postern itself signs.
package identity

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"postern.dev/postern/internal/config/secret"
	"postern.dev/postern/internal/config/tlsconfig"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/identity/caller"
)

// Config is who may call, besides the holders of the API token.
type Config struct {
	Issuers map[string]Issuer `json:"issuers,omitempty" doc:"OpenID Connect issuers whose tokens are accepted, by the name that grants use"`
	Grants  []Grant           `json:"grants,omitempty" doc:"Who has which role. A caller has all the grants that match"`
}

// An Issuer signs tokens.
type Issuer struct {
	URL          string     `json:"url" doc:"the iss of its tokens; https, except on loopback"`
	Audience     string     `json:"audience" doc:"the aud that a token must have; for sign-in, the client's id"`
	ClientSecret secret.Ref `json:"clientSecret,omitzero" doc:"the client's secret, which offers sign-in and signs the sessions"`
	Scopes       []string   `json:"scopes,omitempty" doc:"what sign-in asks for besides openid; unless set, those of profile, email and groups that the issuer lists"`
	CAFile       string     `json:"caFile,omitempty" path:"true" doc:"a PEM file with the authority behind the issuer's certificate"`
	Cluster      bool       `json:"cluster,omitempty" doc:"it is the default cluster, whose keys are read from the apiserver and not from url"`
}

// A Grant gives a role to the holders of some tokens.
type Grant struct {
	Issuer   string            `json:"issuer" doc:"an entry of issuers"`
	Claims   map[string]string `json:"claims,omitempty" doc:"each claim must equal the value, or be a list that holds it; a/b is the member b of the claim a"`
	Role     caller.Role       `json:"role" enum:"viewer,developer,admin" doc:"what the caller may do"`
	Repos    []string          `json:"repos,omitempty" doc:"the repositories in which the role holds; one that ends in * is a prefix"`
	RepoFrom string            `json:"repoFrom,omitempty" doc:"the claim that names the caller's repository; with repos, it must be one of them too"`
}

// ownerClaims lists, for each issuer from which anyone can get a token, the claims that a stranger cannot choose.
var ownerClaims = map[string][]string{
	"token.actions.githubusercontent.com": {
		"repository_owner", "repository_owner_id", "repository", "repository_id", "enterprise", "enterprise_id", "workflow_ref", "sub",
	},
	"gitlab.com":          {"namespace_path", "namespace_id", "project_path", "project_id", "groups_direct", "email", "sub"},
	"agent.buildkite.com": {"organization_slug", "organization_id", "sub"},
	"accounts.google.com": {"hd", "email", "sub"},
}

// commonClaims are the same for all of an issuer's callers, or nearly.
var commonClaims = []string{"iss", "aud", "azp", "typ", "email_verified"}

var repoPattern = regexp.MustCompile(`^(\*|[\w.-]+/[\w./-]*\*|[\w.-]+(/[\w.-]+)+)$`)

// Validate reports everything that is wrong. consoleURL is where a sign-in returns to.
func (c Config) Validate(consoleURL string) error {
	var p fault.Problems
	taken := map[[2]string]bool{}
	for _, name := range slices.Sorted(maps.Keys(c.Issuers)) {
		issuer := c.Issuers[name]
		p.Require(len(validation.IsDNS1123Label(name)) == 0, "issuers: the name %q must be lower-case letters, digits and hyphens", name)
		p.Add("issuers."+name, issuer.validate(consoleURL))

		pair := [2]string{issuer.URL, issuer.Audience}
		p.Require(!taken[pair], "issuers.%s: another issuer has the same url and audience", name)
		taken[pair] = true
	}
	for index, grant := range c.Grants {
		p.Add(fmt.Sprintf("grants[%d]", index), grant.validate(c.Issuers))
	}
	return errors.Join(p...)
}

func (i Issuer) validate(consoleURL string) error {
	signsIn := !i.ClientSecret.IsZero()
	switch {
	case i.URL == "" || !i.Cluster && !isProtected(i.URL):
		return errors.New("url: it must start with https://, or with http:// on loopback, and hold no password")
	case i.Audience == "":
		return errors.New("audience: without one, a token that was meant for another service would be accepted")
	case i.Cluster && (signsIn || i.CAFile != ""):
		return errors.New("cluster: it takes neither clientSecret nor caFile")
	case !signsIn && len(i.Scopes) > 0:
		return errors.New("scopes: they are for sign-in, which needs clientSecret")
	case signsIn && !isProtected(consoleURL):
		return errors.New("clientSecret: sign-in needs consoleURL to return to, with https:// except on loopback")
	}
	return nil
}

func (g Grant) validate(issuers map[string]Issuer) error {
	issuer, known := issuers[g.Issuer]
	limited := len(g.Repos) > 0 || g.RepoFrom != ""
	switch {
	case !known:
		return fmt.Errorf("issuer: %q is not an entry of issuers", g.Issuer)
	case !slices.Contains(caller.Roles, g.Role):
		return fmt.Errorf("role: %q is not viewer, developer or admin", g.Role)
	case slices.Contains(slices.Collect(maps.Values(g.Claims)), ""):
		return errors.New("claims: a value is empty")
	}
	if err := g.checkNotEveryone(issuer); err != nil {
		return err
	}
	for _, repo := range g.Repos {
		if !repoPattern.MatchString(repo) {
			return fmt.Errorf("repos: %q is not OWNER/NAME, a prefix such as OWNER/*, or *", repo)
		}
	}
	switch {
	case g.Role == caller.Admin && limited:
		return errors.New("an admin cannot be limited to repositories; leave out repos and repoFrom, or grant developer")
	case g.Role != caller.Admin && !limited:
		return errors.New(`say where the role holds, with repos or repoFrom; repos: ["*"] is every repository`)
	}
	return nil
}

// checkNotEveryone treats an issuer that it does not know as one that may be public.
func (g Grant) checkNotEveryone(issuer Issuer) error {
	var owners []string
	if address, err := url.Parse(issuer.URL); err == nil && strings.Trim(address.Path, "/") == "" {
		owners = ownerClaims[strings.ToLower(address.Hostname())]
	}
	narrows := func(claim string) bool {
		if owners != nil {
			return slices.Contains(owners, claim)
		}
		return !slices.Contains(commonClaims, claim)
	}

	byRepo := g.RepoFrom != "" && narrows(g.RepoFrom) && len(g.Repos) > 0 && !slices.Contains(g.Repos, "*")
	switch {
	case byRepo || slices.ContainsFunc(slices.Collect(maps.Keys(g.Claims)), narrows):
		return nil
	case owners != nil:
		return fmt.Errorf("it would admit everyone, for anyone can get a token from %s; add one of the claims %s",
			issuer.URL, strings.Join(owners, ", "))
	}
	return fmt.Errorf("it would admit everyone who can get a token from %s; add a claim, such as groups or sub", issuer.URL)
}

// isProtected reports whether what is sent to an address is safe from the network.
func isProtected(text string) bool {
	address, err := url.Parse(text)
	if err != nil || address.Host == "" || address.User != nil {
		return false
	}
	return address.Scheme == "https" || isLocalHTTP(address)
}

// isLocalHTTP reports whether an address is plain HTTP to this computer.
func isLocalHTTP(address *url.URL) bool {
	return address.Scheme == "http" && tlsconfig.IsLoopback(address.Hostname())
}
