package identity_test

import (
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"postern.dev/postern/internal/preview"
	"postern.dev/postern/tests/harness"
)

// These are the rules that are not a role.
const (
	anyone = "anyone"
	// ownSecret is a route that no role opens, for it wants a secret, a signature or a code of its own.
	ownSecret = "a secret of its own"
)

// rules says who may call each route. A new route fails the test until it has a row.
var rules = map[string]string{
	"GET /healthz":      anyone,
	"GET /readyz":       anyone,
	"GET /metrics":      anyone,
	"GET /openapi.json": anyone,

	// Only the link's key makes these wake anything, and a wrong one looks like an environment that does not exist.
	"GET /wake/{id}/{key}":  anyone,
	"POST /wake/{id}/{key}": anyone,

	"POST /v1/mutate":                   ownSecret,
	"POST /v1/mutate/{webhookSecret}":   ownSecret,
	"POST /v1/validate":                 ownSecret,
	"POST /v1/validate/{webhookSecret}": ownSecret,
	"POST /v1/events/{forge}":           ownSecret,
	"POST /v1/login":                    ownSecret,

	"GET /v1/environments":                viewer,
	"GET /v1/environments/{id}":           viewer,
	"GET /v1/environments/{id}/logs":      viewer,
	"GET /v1/environments/{id}/history":   viewer,
	"POST /v1/environments":               developer,
	"POST /v1/environments/{id}/resume":   developer,
	"POST /v1/environments/{id}/extend":   developer,
	"POST /v1/environments/{id}/sleep":    developer,
	"POST /v1/environments/{id}/wake":     developer,
	"POST /v1/environments/{id}/redeploy": developer,
	"POST /v1/environments/{id}/reset":    developer,
	"POST /v1/environments/{id}/pin":      developer,
	"POST /v1/environments/{id}/unpin":    developer,
	"POST /v1/environments/{id}/set":      developer,
	"POST /v1/environments/{id}/unset":    developer,
	"DELETE /v1/environments/{id}":        developer,

	"GET /v1/stacks":                admin,
	"DELETE /v1/stacks":             admin,
	"POST /v1/runs/{run}/jobs":      admin,
	"GET /v1/runs/{run}/jobs/{job}": admin,
	"DELETE /v1/runs/{run}":         admin,
	"POST /v1/tick":                 admin,
	"GET /v1/doctor":                admin,

	"GET /v1/decisions":                 admin,
	"GET /v1/decisions/kept":            admin,
	"GET /v1/decisions/kept/{decision}": admin,

	"GET /console":                             anyone,
	"GET /console/":                            anyone,
	"GET /console/sign-in":                     anyone,
	"GET /console/assets/{name}":               anyone,
	"GET /console/sign-in/{issuer}":            anyone,
	"POST /console/sign-in":                    ownSecret,
	"GET /console/callback":                    ownSecret,
	"GET /":                                    viewer,
	"GET /console/login":                       viewer,
	"POST /console/sign-out":                   viewer,
	"GET /console/environments/{id}":           viewer,
	"GET /console/environments/{id}/logs":      viewer,
	"GET /console/environments/{id}/extend":    developer,
	"GET /console/environments/{id}/redeploy":  developer,
	"GET /console/environments/{id}/reset":     developer,
	"GET /console/environments/{id}/teardown":  developer,
	"POST /console/environments/{id}/redeploy": developer,
	"POST /console/environments/{id}/reset":    developer,
	"POST /console/environments/{id}/extend":   developer,
	"POST /console/environments/{id}/sleep":    developer,
	"POST /console/environments/{id}/wake":     developer,
	"POST /console/environments/{id}/teardown": developer,
	"GET /console/policies":                    admin,
	"GET /console/decisions":                   admin,
	"GET /console/decisions/{decision}":        admin,
	"GET /console/audit":                       admin,
	"GET /console/check":                       admin,
	"POST /console/check":                      admin,
}

// A visitor is one way to call. Its roles are the highest that it has in acme/shop, and anywhere.
type visitor struct {
	name             string
	inShop, anywhere string
	known            bool

	api, browser harness.Endpoint
	csrf         string
}

func visitorsOf(t *testing.T, s site) []visitor {
	t.Helper()
	nobody := s.withToken("")
	visitors := []visitor{
		{name: "nobody", api: nobody, browser: nobody},
		{name: "a wrong token", api: s.withToken("wrong"), browser: nobody},
		{name: stranger, known: true, api: s.as(t, stranger), browser: nobody},
	}
	for _, v := range []visitor{
		{name: viewer, inShop: viewer, anywhere: viewer},
		{name: neighbour, anywhere: developer},
		{name: reader, inShop: viewer, anywhere: developer},
		{name: developer, inShop: developer, anywhere: developer},
		{name: admin, inShop: admin, anywhere: admin},
	} {
		v.known, v.api = true, s.as(t, v.name)
		v.browser, v.csrf = s.signIn(t, v.name)
		visitors = append(visitors, v)
	}
	return visitors
}

func isPage(path string) bool { return path == "/" || strings.HasPrefix(path, "/console/") }

// refusal gives the status that a route must refuse the visitor with, or 0.
func (v visitor) refusal(route, rule string) int {
	_, path, _ := strings.Cut(route, " ")
	role := v.anywhere
	if strings.Contains(path, "/environments/{id}") || route == "POST /v1/environments" {
		role = v.inShop
	}
	ranks := []string{"", viewer, developer, admin}
	switch {
	case rule == anyone:
		return 0
	case rule == ownSecret, !v.known, isPage(path) && v.csrf == "":
		return http.StatusUnauthorized
	case slices.Index(ranks, role) < slices.Index(ranks, rule):
		return http.StatusForbidden
	}
	return 0
}

func (v visitor) call(t *testing.T, route, id string) harness.Reply {
	t.Helper()
	method, path, _ := strings.Cut(route, " ")
	path = strings.NewReplacer("{id}", id, "{issuer}", "staff", "{forge}", "github", "{", "", "}", "").Replace(path)
	switch {
	case isPage(path):
		return v.browser.Call(t, method, path, url.Values{"csrf": {v.csrf}, "by": {"1h"}}.Encode())
	case route == "POST /v1/environments":
		return provision(t, v.api, preview.Request{Blueprint: "shop", PR: 1})
	}
	return v.api.Call(t, method, path, "{}")
}

// declaredRoles gives every route that the gateway serves, with the role that it says it needs.
func declaredRoles(t *testing.T, s site) map[string]string {
	t.Helper()
	var document struct {
		Paths map[string]map[string]struct {
			Role string `json:"x-role"`
		}
	}
	s.Call(t, http.MethodGet, "/openapi.json", nil).Decode(t, &document)
	roles := map[string]string{}
	for path, operations := range document.Paths {
		for method, operation := range operations {
			roles[strings.ToUpper(method)+" "+path] = operation.Role
		}
	}
	return roles
}

func TestEveryRouteHoldsEveryRoleToItsRule(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	visitors, declared := visitorsOf(t, s), declaredRoles(t, s)
	id := s.create(t, preview.Request{Blueprint: "shop", PR: 1}).ID

	for route := range rules {
		if _, served := declared[route]; !served {
			t.Errorf("%s has a rule, and is not served", route)
		}
	}
	for _, route := range slices.Sorted(maps.Keys(declared)) {
		rule, found := rules[route]
		if !found {
			t.Errorf("%s has no row in rules; decide who may call it", route)
			continue
		}
		if rule != anyone && rule != ownSecret && declared[route] != rule {
			t.Errorf("%s declares the role %q, and its rule is %s", route, declared[route], rule)
		}
		for _, v := range visitors {
			reply, want := v.call(t, route, id), v.refusal(route, rule)
			refused := reply.Status == http.StatusUnauthorized || reply.Status == http.StatusForbidden
			if want != 0 && reply.Status != want || want == 0 && (refused || reply.Status == http.StatusInternalServerError) {
				t.Errorf("%s, as %s: want the refusal %d, got %.300s", route, v.name, want, reply)
			}
		}
	}
}
