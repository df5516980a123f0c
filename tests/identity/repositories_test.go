package identity_test

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"postern.dev/postern/internal/preview"
	"postern.dev/postern/tests/harness"
)

func TestARoleHoldsOnlyInItsRepositories(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	docs := s.as(t, neighbour)
	own := s.create(t, preview.Request{Blueprint: "docs", PR: 1}).ID
	shop := s.create(t, preview.Request{Blueprint: "shop", PR: 1}).ID
	foreign := s.create(t, preview.Request{Repo: "acme-corp/docs", PR: 1}).ID
	keyed := s.create(t, preview.Request{Key: "nightly"}).ID

	t.Run("no request reaches another's blueprint or environment", func(t *testing.T) {
		for name, request := range map[string]preview.Request{
			"another's blueprint":             {Blueprint: "shop", PR: 2},
			"the same, naming its own repo":   {Blueprint: "shop", Repo: "acme/docs", PR: 2},
			"the same, with a key":            {Blueprint: "shop", Key: "mine"},
			"the same, as a dry run":          {Blueprint: "shop", PR: 1, DryRun: true},
			"a blueprint of no repository":    {Blueprint: "anywhere", Repo: "acme/docs", PR: 2},
			"a blueprint that does not exist": {Blueprint: "absent", Repo: "acme/docs", PR: 2},
			"another's repo":                  {Repo: "acme/shop", PR: 2},
			"a repo with its own as a prefix": {Repo: "acme/docs-internal", PR: 2},
			"no repo":                         {Key: "nightly"},
			"a key, naming its own repo":      {Key: "nightly", Repo: "acme/docs"},
			"what repositories share":         {Blueprint: "docs", PR: 1, UpdateSingletons: true},
		} {
			reply := provision(t, docs, request)
			if reply.Status != http.StatusForbidden || request.Repo != "acme/shop" && strings.Contains(reply.Body, "acme/shop") {
				t.Errorf("%s: %s", name, reply)
			}
		}
		provision(t, docs, preview.Request{Blueprint: "docs", Repo: "acme/shop", PR: 1}).Expect(t, http.StatusBadRequest)
		docs.Call(t, http.MethodDelete, "/v1/environments/"+keyed, nil).Expect(t, http.StatusForbidden)
	})

	t.Run("its own are open", func(t *testing.T) {
		for _, request := range []preview.Request{{Blueprint: "docs", Key: "demo"}, {Repo: "ACME/docs", PR: 2}} {
			request.DryRun = true
			provision(t, docs, request).Expect(t, http.StatusOK)
		}
	})

	t.Run("lists leave the others out", func(t *testing.T) {
		for name, c := range map[string]struct {
			as   harness.Endpoint
			want []string
		}{
			neighbour:   {docs, []string{own}},
			viewer:      {s.as(t, viewer), []string{own, shop}},
			"API token": {s.Endpoint, []string{own, shop, foreign, keyed}},
		} {
			if diff := cmp.Diff(slices.Sorted(slices.Values(c.want)), listOneByOne(t, c.as)); diff != "" {
				t.Errorf("%s (-want +got):\n%s", name, diff)
			}
		}
		docs.Call(t, http.MethodGet, "/v1/environments?repo=acme/shop", nil).Expect(t, http.StatusOK, `"items":[]`)

		browser, _ := s.signIn(t, neighbour)
		page := browser.Call(t, http.MethodGet, "/", nil).Expect(t, http.StatusOK, own)
		if strings.Contains(page.Body, shop) || strings.Contains(page.Body, keyed) {
			t.Errorf("the console lists another repository's environment: %s", page)
		}
	})

	t.Run("a page offers only what the role allows in its repository", func(t *testing.T) {
		for role, want := range map[string]string{
			viewer: "", reader: "", developer: "/sleep /reset /teardown", admin: "/sleep /reset /teardown /policies /audit /decisions /check",
		} {
			browser, _ := s.signIn(t, role)
			page := browser.Call(t, http.MethodGet, "/console/environments/"+shop, nil).Expect(t, http.StatusOK)
			isAbsent := func(path string) bool { return !strings.Contains(page.Body, path+`"`) }
			offered := slices.DeleteFunc(strings.Fields("/sleep /reset /teardown /policies /audit /decisions /check"), isAbsent)
			if got := strings.Join(offered, " "); got != want {
				t.Errorf("%s is offered %q, want %q", role, got, want)
			}
		}
	})
}

func listOneByOne(t *testing.T, as harness.Endpoint) (ids []string) {
	t.Helper()
	for next := ""; ; {
		var page preview.Page
		as.Call(t, http.MethodGet, "/v1/environments?limit=1&continue="+url.QueryEscape(next), nil).Expect(t, http.StatusOK).Decode(t, &page)
		for _, item := range page.Items {
			ids = append(ids, item.ID)
		}
		if next = page.Continue; next == "" {
			return slices.Sorted(slices.Values(ids))
		}
	}
}
