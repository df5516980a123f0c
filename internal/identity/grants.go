package identity

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"postern.dev/postern/internal/identity/caller"
)

// An Identity is what an issuer said of a caller. It keeps only the claims that the grants ask about, so that it fits in a cookie.
type Identity struct {
	Issuer  string              `json:"issuer"`
	Subject string              `json:"subject"`
	Name    string              `json:"name"`
	Claims  map[string][]string `json:"claims,omitempty"`
}

// claims are a token's, with each number as a [json.Number].
type claims map[string]any

// values gives a claim as texts: one, or a list's. An address that the issuer has not verified counts as none.
func (c claims) values(name string) (texts []string) {
	if name == "email" && slices.Contains(c.values("email_verified"), "false") {
		return nil
	}
	value, found := c[name]
	if !found {
		outer, inner, _ := strings.Cut(name, "/")
		if members, nested := c[outer].(map[string]any); nested {
			return claims(members).values(inner)
		}
	}

	items, isList := value.([]any)
	if !isList {
		items = []any{value}
	}
	for _, item := range items {
		switch item.(type) {
		case string, bool, json.Number:
			texts = append(texts, fmt.Sprint(item))
		}
	}
	return texts
}

func (c claims) first(name string) string { return cmp.Or(c.values(name)...) }

func (a *Authority) identify(issuer string, token claims) Identity {
	who := Identity{Issuer: issuer, Subject: token.first("sub"), Claims: map[string][]string{}}
	// GitHub and GitLab name the person who started a job as actor and user_login.
	name := cmp.Or(token.first("email"), token.first("preferred_username"), token.first("actor"), token.first("user_login"), who.Subject)
	who.Name = fmt.Sprintf("%s:%.120s", issuer, name)

	keep := func(claim, value string) {
		if !slices.Contains(who.Claims[claim], value) {
			who.Claims[claim] = append(who.Claims[claim], value)
		}
	}
	for _, grant := range a.options.Grants {
		if grant.Issuer != issuer {
			continue
		}
		for claim, wanted := range grant.Claims {
			if slices.Contains(token.values(claim), wanted) {
				keep(claim, wanted)
			}
		}
		if grant.RepoFrom != "" {
			for _, repo := range token.values(grant.RepoFrom) {
				keep(grant.RepoFrom, repo)
			}
		}
	}
	return who
}

// Caller applies today's grants, so that taking one away also reaches the sessions that are open.
func (a *Authority) Caller(who Identity) caller.Caller {
	known := caller.Caller{Name: who.Name, Subject: who.Subject}
	for _, grant := range a.options.Grants {
		if right, granted := grant.rightOf(who); granted {
			known.Rights = append(known.Rights, right)
		}
	}
	return known
}

func (g Grant) rightOf(who Identity) (_ caller.Right, granted bool) {
	if g.Issuer != who.Issuer {
		return caller.Right{}, false
	}
	for claim, wanted := range g.Claims {
		if !slices.Contains(who.Claims[claim], wanted) {
			return caller.Right{}, false
		}
	}
	listed := caller.Right{Role: g.Role, Repos: g.Repos}
	if g.RepoFrom == "" {
		return listed, true
	}

	// A claim names a repository, and is never a pattern.
	own := slices.DeleteFunc(slices.Clone(who.Claims[g.RepoFrom]), func(repo string) bool {
		return repo == "" || strings.Contains(repo, "*") || len(g.Repos) > 0 && !listed.Covers(repo)
	})
	return caller.Right{Role: g.Role, Repos: own}, len(own) > 0
}
