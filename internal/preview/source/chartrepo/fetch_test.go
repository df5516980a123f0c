package chartrepo_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"postern.dev/postern/internal/config/secret"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/preview/source/chartrepo"
	"postern.dev/postern/internal/preview/source/chartrepo/chartrepotest"
)

type repositories = []chartrepo.Repository

func published(t *testing.T) *chartrepotest.Server {
	server := chartrepotest.New(t)
	for _, version := range []string{"1.2.0", "1.10.0+build", "1.11.0-rc.1", "2.0.0"} {
		server.Publish("db", version, nil)
	}
	return server
}

func fetch(t *testing.T, allowed repositories, repository, version string) (chartrepo.Package, error) {
	fetcher := &chartrepo.Fetcher{Secrets: &secret.Resolver{}}
	return fetcher.Fetch(t.Context(), allowed, chartrepo.Chart{Repository: repository, Name: "db", Version: version})
}

func wantError(t *testing.T, err error, kind fault.Kind, text string) {
	t.Helper()
	if fault.KindOf(err) != kind || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v (%s), want %s with %q", err, fault.KindOf(err), kind, text)
	}
}

func password(t *testing.T, value string) secret.Ref {
	ref := secret.Ref{File: filepath.Join(t.TempDir(), "password")}
	must.Succeed(t, os.WriteFile(ref.File, []byte(value), 0o600))
	return ref
}

func TestTheHighestVersionInTheRangeIsFetched(t *testing.T) {
	server := published(t)
	for _, address := range []string{server.HTTP, server.OCI} {
		allowed := repositories{{URL: address}}
		for wanted, want := range map[string]string{"1.2.0": "1.2.0", "1.x.x": "1.10.0+build", "": "2.0.0", "1.11.0-rc.1": "1.11.0-rc.1"} {
			if got := must.Get(fetch(t, allowed, address+"/", wanted))(t); got.Version != want || len(got.Archive) == 0 {
				t.Errorf("%s at %q: got %s, want %s", address, wanted, got.Version, want)
			}
		}
		_, err := fetch(t, allowed, address, "^3")
		wantError(t, err, fault.Invalid, "no version ^3")
	}
}

func TestAnAddressThatIsNotAllowedIsNeverCalled(t *testing.T) {
	server := published(t)
	for _, prefix := range []string{server.OCI, server.HTTP + "/team", strings.TrimSuffix(server.HTTP, "s")} {
		_, err := fetch(t, repositories{{URL: prefix}}, server.HTTP, "1.2.0")
		wantError(t, err, fault.Invalid, "helm.repositories: - url: "+server.HTTP)
	}
	for _, escape := range []string{"/team/..", "/team/%2e%2e", "/team/..;", "/team?x=1"} {
		_, err := fetch(t, repositories{{URL: server.HTTP + "/team"}}, server.HTTP+escape, "1.2.0")
		wantError(t, err, fault.Invalid, "must have no password, query or '..'")
	}
	if server.Requests() != 0 {
		t.Errorf("the server got %d requests", server.Requests())
	}
}

func TestARedirectMustBeAllowedAndGetsNoPassword(t *testing.T) {
	server, storage := published(t), published(t)
	server.RequireLogin("ci", "hunter2")
	redirect := func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, storage.HTTP+"/db-1.2.0.tgz?signature=private", http.StatusFound)
	}
	server.Handle(".tgz", redirect)
	server.Handle("/blobs/", redirect)
	entries := repositories{{URL: server.HTTP}, {URL: server.OCI}}
	for i := range entries {
		entries[i].Username, entries[i].Password = "ci", password(t, "hunter2")
		_, err := fetch(t, entries[i:i+1], entries[i].URL, "1.2.0")
		wantError(t, err, fault.Invalid, "- url: "+strings.TrimSuffix(storage.HTTP, "/charts"))
		if storage.Requests() != 0 || strings.Contains(err.Error(), "private") {
			t.Fatalf("%d requests, and the error is %v", storage.Requests(), err)
		}
	}

	storage.RequireLogin("", "") // refuses a request that carries a password
	for _, entry := range entries {
		must.Get(fetch(t, repositories{entry, {URL: storage.HTTP}}, entry.URL, "1.2.0"))(t)
	}
}

func TestTheCacheGivesNothingToABlueprintWithoutThePassword(t *testing.T) {
	server := published(t)
	server.RequireLogin("ci", "hunter2")
	fetcher := &chartrepo.Fetcher{Secrets: &secret.Resolver{}}
	chart := chartrepo.Chart{Repository: server.HTTP, Name: "db", Version: "1.2.0"}
	allowed := repositories{{URL: server.HTTP, Username: "ci", Password: password(t, "hunter2")}}
	for range 2 {
		must.Get(fetcher.Fetch(t.Context(), allowed, chart))(t)
	}
	if server.Requests() != 2 {
		t.Errorf("%d requests, want one for the index and one for the archive", server.Requests())
	}
	_, err := fetcher.Fetch(t.Context(), repositories{{URL: server.HTTP}}, chart)
	wantError(t, err, fault.Unavailable, "401 Unauthorized")
}

func TestAMirrorOrANameStandsInForAnAddress(t *testing.T) {
	server, original := published(t), chartrepotest.New(t)
	for _, mirror := range []string{server.HTTP, server.OCI} {
		for _, written := range []string{original.OCI, "@shop", "alias:shop"} {
			must.Get(fetch(t, repositories{{URL: original.OCI, Name: "shop", Mirror: mirror}}, written, "2.0.0"))(t)
		}
	}
	if original.Requests() != 0 {
		t.Errorf("the original got %d requests", original.Requests())
	}
}

func TestBadAnswersAreRefused(t *testing.T) {
	text := func(body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, body) }
	}
	loop := func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, r.URL.Path, http.StatusFound) }
	for _, test := range []struct {
		path    string
		handler http.HandlerFunc
		kind    fault.Kind
		want    string
	}{
		{".tgz", text("other"), fault.Unavailable, "does not have the digest"},
		{".tgz", text(strings.Repeat("x", 16<<20+1)), fault.TooLarge, "larger than 16 MiB"},
		{".tgz", loop, fault.Invalid, "redirects more than 5 times"},
		{"index", text("<html>"), fault.Invalid, "not the index of a chart repository"},
		{"index", text(`{"entries": {}}`), fault.Invalid, "no chart of that name"},
		{"/blobs/", text("other"), fault.Unavailable, "mismatch"},
	} {
		server := published(t)
		server.Handle(test.path, test.handler)
		address := server.HTTP
		if test.path == "/blobs/" {
			address = server.OCI
		}
		_, err := fetch(t, repositories{{URL: address}}, address, "1.2.0")
		wantError(t, err, test.kind, test.want)
	}
}

func TestOnlyOneChartOfALargeIndexIsParsed(t *testing.T) {
	server := published(t)
	server.Handle("index", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprint(w, "entries:\n  a:\n", strings.Repeat("  - {"+strings.Repeat("x", 1000)+"\n", 5000),
			"  db:\n  - version: 1.2.0\n    urls:\n    - db-1.2.0.tgz\n  e:\n  - {\ngenerated: today\n")
	})
	must.Get(fetch(t, repositories{{URL: server.HTTP}}, server.HTTP, "1.2.0"))(t)
}
