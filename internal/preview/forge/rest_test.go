package forge_test

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/preview/forge"
	"postern.dev/postern/internal/preview/forge/forgetest"
	"postern.dev/postern/internal/preview/source"
)

func TestDownloadsByCommitOrBranch(t *testing.T) {
	forgetest.EachKind(t, func(t *testing.T, f *forgetest.Forge) {
		s := setUp(t, f, forgetest.PullState{})
		s.repo.Branch("main", s.pull.Head())
		s.repo.Branch("release/1#2", s.pull.Head())
		for _, ref := range []string{s.pull.Head(), "release/1#2", ""} {
			archive, err := s.Archive(t.Context(), shop, ref)
			if err != nil {
				t.Fatalf("%q: %v", ref, err)
			}
			if _, err := source.FromArchive(t.Context(), archive); err != nil {
				t.Errorf("%q: %v", ref, err)
			}
			archive.Close()
		}
		if _, err := s.Archive(t.Context(), shop, "missing"); !forge.IsNotFound(err) {
			t.Errorf("a missing branch gave %v", err)
		}
	})
}

func TestABadDownloadIsTheForgesFault(t *testing.T) {
	forgetest.EachKind(t, func(t *testing.T, f *forgetest.Forge) {
		s := setUp(t, f, forgetest.PullState{})
		f.Intercept(forgetest.Maintenance(http.StatusOK))
		_, err := s.Archive(t.Context(), shop, s.pull.Head())
		wantError(t, err, fault.Unavailable, "a page, not an archive")

		f.Intercept(answering(http.StatusOK, "\x1f\x8b", "Content-Type", "application/x-gzip", "Content-Length", "1000"))
		archive, err := s.Archive(t.Context(), shop, s.pull.Head())
		if err != nil {
			t.Fatal(err)
		}
		defer archive.Close()
		_, err = io.ReadAll(archive)
		wantError(t, err, fault.Unavailable, "unexpected EOF")
	})
}

// The stand-in itself fails any test in which the token reaches its download host.
func TestRedirectsGoOnlyToKnownHosts(t *testing.T) {
	t.Parallel()
	f := forgetest.New(t, forge.GitHub)
	f.Config.ArchiveHosts = nil
	s := setUp(t, f, forgetest.PullState{})
	_, err := s.Archive(t.Context(), shop, s.pull.Head())
	wantError(t, err, fault.Unavailable, "which is not among archiveHosts")
	if strings.Contains(err.Error(), forgetest.DownloadToken) {
		t.Errorf("the error holds the link's token: %v", err)
	}
}

func TestARenamedRepoIsFollowedButNoWriteIsDropped(t *testing.T) {
	t.Parallel()
	f := forgetest.New(t, forge.GitHub)
	s := setUp(t, f, forgetest.PullState{})
	f.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		rest, old := strings.CutPrefix(r.URL.Path, "/repos/acme/old")
		if old {
			http.Redirect(w, r, "/api/v3/repos/"+shop+rest, http.StatusMovedPermanently)
		}
		return old
	})
	pull, err := s.PullRequest(t.Context(), "acme/old", 7)
	if err != nil {
		t.Fatal(err)
	}
	wantError(t, s.SetStatus(t.Context(), pull, forge.Status{State: forge.Passed}), fault.Unavailable, "has the repo moved?")
}

func TestRateLimitsPauseEveryCall(t *testing.T) {
	t.Parallel()
	start := time.Unix(1_800_000_000, 0)
	reset := fmt.Sprint(start.Add(10 * time.Minute).Unix())
	for name, c := range map[string]struct {
		answer forgetest.Interceptor
		want   time.Duration
	}{
		"Retry-After":          {answering(429, "", "Retry-After", "30"), 30 * time.Second},
		"GitHub's hourly":      {answering(403, "", "X-RateLimit-Remaining", "0", "X-RateLimit-Reset", reset), 10 * time.Minute},
		"GitLab's":             {answering(429, "", "RateLimit-Remaining", "0", "RateLimit-Reset", reset), 10 * time.Minute},
		"GitHub's secondary":   {answering(403, `{"message": "You have exceeded a secondary rate limit"}`), time.Minute},
		"an absurd wait":       {answering(429, "", "Retry-After", "99999999"), time.Hour},
		"a missing permission": {answering(403, `{"message": "Forbidden"}`, "X-RateLimit-Remaining", "4000", "X-RateLimit-Reset", reset), 0},
	} {
		t.Run(name, func(t *testing.T) {
			f, now := forgetest.New(t, forge.GitHub), start
			f.Repo(shop)
			client := connect(t, f.Config, func() time.Time { return now })
			f.Intercept(c.answer)
			_, err := client.OpenPullRequests(t.Context(), shop)
			if at := forge.RetryAt(err); c.want == 0 && !at.IsZero() || c.want > 0 && at.Sub(start) != c.want {
				t.Fatalf("want a pause of %s, got %v", c.want, err)
			}
			f.Intercept(nil)
			if _, err := client.OpenPullRequests(t.Context(), shop); (err != nil) != (c.want > 0) || c.want > 0 && f.Calls("") != 1 {
				t.Fatalf("during the pause: %d calls, %v", f.Calls(""), err)
			}
			now = now.Add(c.want)
			if _, err := client.OpenPullRequests(t.Context(), shop); err != nil {
				t.Fatalf("after the pause: %v", err)
			}
		})
	}
}

func TestGitLabsArchiveLimitStopsOnlyArchives(t *testing.T) {
	t.Parallel()
	f := forgetest.New(t, forge.GitLab)
	s := setUp(t, f, forgetest.PullState{})
	f.Intercept(answering(http.StatusTooManyRequests, ""))
	if _, err := s.Archive(t.Context(), shop, s.pull.Head()); forge.RetryAt(err).IsZero() {
		t.Fatalf("got %v", err)
	}
	f.Intercept(nil)
	if _, err := s.PullRequest(t.Context(), shop, 7); err != nil {
		t.Fatal(err)
	}
}

func TestWritesStayBelowTheLimitUnasked(t *testing.T) {
	t.Parallel()
	f, now := forgetest.New(t, forge.GitHub), time.Unix(1_800_000_000, 0)
	s := setUp(t, f, forgetest.PullState{})
	client := connect(t, f.Config, func() time.Time { return now })
	write := func() error { return client.SetStatus(t.Context(), s.read, forge.Status{State: forge.Passed}) }
	var err error
	for end := now.Add(time.Minute); now.Before(end); now = now.Add(100 * time.Millisecond) {
		err = write()
	}
	if f.Writes() != 59 || !forge.RetryAt(err).Round(time.Millisecond).Equal(now) {
		t.Fatalf("%d writes in just under a minute, then %v", f.Writes(), err)
	}
	if write() != nil || write() == nil {
		t.Error("want the minute's 60th write to pass, and no more")
	}
}

func TestTrustsAPrivateAuthority(t *testing.T) {
	t.Parallel()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "[]") }))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	f := forgetest.New(t, forge.GitHub)
	f.Config.APIURL = server.URL
	_, err := connect(t, f.Config, time.Now).OpenPullRequests(t.Context(), shop)
	wantError(t, err, fault.Unavailable, "certificate")

	f.Config.CA = f.Secret(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))).File
	if _, err := connect(t, f.Config, time.Now).OpenPullRequests(t.Context(), shop); err != nil {
		t.Fatal(err)
	}
}
