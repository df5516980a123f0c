package forge_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"postern.dev/postern/internal/config/secret"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/preview/forge"
	"postern.dev/postern/internal/preview/forge/forgetest"
)

const shop = "acme/shop"

func connect(t testing.TB, config forge.Config, now func() time.Time) *forge.Client {
	t.Helper()
	client, err := forge.New("test", config, forge.Options{Secrets: &secret.Resolver{}, UserAgent: "postern/test", Now: now})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

// A fixture is a forge with one pull request, and a client that has read it.
type fixture struct {
	*forge.Client
	repo *forgetest.Repo
	pull *forgetest.Pull
	read forge.PullRequest
}

func setUp(t *testing.T, f *forgetest.Forge, state forgetest.PullState) fixture {
	t.Helper()
	s := fixture{Client: connect(t, f.Config, time.Now), repo: f.Repo(shop)}
	state.Commit = s.repo.Commit(forgetest.Files{"deploy/app.yaml": "kind: ConfigMap"})
	s.pull = s.repo.Open(7, state)
	var err error
	if s.read, err = s.PullRequest(t.Context(), shop, 7); err != nil {
		t.Fatal(err)
	}
	return s
}

func wantError(t *testing.T, err error, kind fault.Kind, text string) {
	t.Helper()
	if fault.KindOf(err) != kind || !strings.Contains(fmt.Sprint(err), text) {
		t.Fatalf("want a %s error with %q, got %s: %v", kind, text, fault.KindOf(err), err)
	}
}

func answering(status int, body string, header ...string) forgetest.Interceptor {
	return func(w http.ResponseWriter, _ *http.Request) bool {
		for i := 0; i < len(header); i += 2 {
			w.Header().Set(header[i], header[i+1])
		}
		w.WriteHeader(status)
		fmt.Fprint(w, body)
		return true
	}
}

func TestReadsAPullRequest(t *testing.T) {
	forgetest.EachKind(t, func(t *testing.T, f *forgetest.Forge) {
		updated := time.Date(2026, 3, 4, 5, 6, 7, 0, time.FixedZone("", 3600))
		s := setUp(t, f, forgetest.PullState{Branch: "feat/a_b+c", Draft: true, Labels: []string{"preview"}, UpdatedAt: updated})
		want := forge.PullRequest{
			Repo: shop, Number: 7, Draft: true, Commit: s.pull.Head(), Branch: "feat/a_b+c", BaseBranch: "main",
			Labels: []string{"preview"}, UpdatedAt: updated,
		}
		if diff := cmp.Diff(want, s.read, cmpopts.IgnoreFields(want, "HeadRepoID")); diff != "" {
			t.Error(diff)
		}
		for name, c := range map[string]struct {
			state        forgetest.PullState
			closed, fork bool
		}{
			"closed":         {state: forgetest.PullState{State: forgetest.Closed}, closed: true},
			"merged":         {state: forgetest.PullState{State: forgetest.Merged}, closed: true},
			"from a fork":    {state: forgetest.PullState{Fork: true}, fork: true},
			"a deleted fork": {state: forgetest.PullState{ForkDeleted: true}, fork: true},
		} {
			c.state.Commit = s.pull.Head()
			s.repo.Open(8, c.state)
			if got, err := s.PullRequest(t.Context(), shop, 8); err != nil || got.Closed != c.closed || got.Fork != c.fork {
				t.Errorf("%s: got %+v, %v", name, got, err)
			}
		}
	})
}

func TestOnlyAClearAnswerIsAState(t *testing.T) {
	forgetest.EachKind(t, func(t *testing.T, f *forgetest.Forge) {
		s := setUp(t, f, forgetest.PullState{})
		for text, answer := range map[string]forgetest.Interceptor{
			"is not what its API sends":   forgetest.Maintenance(http.StatusOK),
			"503 Service Unavailable":     forgetest.Maintenance(http.StatusServiceUnavailable),
			"404 Not Found: no such pull": answering(http.StatusNotFound, `{"message": "no such pull"}`),
			"does not describe":           answering(http.StatusOK, `{}`),
			"not describe that":           answering(http.StatusOK, `{"number": 8, "iid": 8, "state": "closed"}`),
			"the answer does not":         answering(http.StatusOK, `{"number": 7, "iid": 7, "state": "archived"}`),
		} {
			f.Intercept(answer)
			_, err := s.PullRequest(t.Context(), shop, 7)
			wantError(t, err, fault.Unavailable, text)
		}
	})
}

func TestListsEveryPageOrFails(t *testing.T) {
	forgetest.EachKind(t, func(t *testing.T, f *forgetest.Forge) {
		s := setUp(t, f, forgetest.PullState{State: forgetest.Closed})
		for number := range 250 {
			s.repo.Open(100+number, forgetest.PullState{Commit: s.pull.Head()})
		}
		if open, err := s.OpenPullRequests(t.Context(), shop); err != nil || len(open) != 250 {
			t.Fatalf("got %d, %v", len(open), err)
		}
		f.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
			return r.URL.Query().Get("page") == "3" && forgetest.Maintenance(http.StatusBadGateway)(w, r)
		})
		if open, err := s.OpenPullRequests(t.Context(), shop); err == nil || open != nil {
			t.Fatalf("a listing that broke off gave %d, %v", len(open), err)
		}
	})
}

func TestTouches(t *testing.T) {
	others := func(count int) (names []string) {
		for i := range count {
			names = append(names, fmt.Sprintf("docs/%d.md", i))
		}
		return names
	}
	forgetest.EachKind(t, func(t *testing.T, f *forgetest.Forge) {
		s := setUp(t, f, forgetest.PullState{})
		wanted := func(path string) bool { return strings.HasPrefix(path, "web/") }
		for name, c := range map[string]struct {
			changed []string
			want    bool
		}{
			"no commits yet":       {nil, false},
			"nothing wanted":       {others(120), false},
			"on a later page":      {append(others(120), "web/a.go"), true},
			"moved away":           {[]string{"web/a.go => attic/a.go"}, true},
			"more than are listed": {others(3001), true},
		} {
			s.pull.Change(func(state *forgetest.PullState) { state.Changed = c.changed })
			if got, err := s.Touches(t.Context(), s.read, wanted); err != nil || got != c.want {
				t.Errorf("%s: got %v, %v", name, got, err)
			}
		}
	})
}

func TestADiffThatGitLabHasNotMadeIsNotEmpty(t *testing.T) {
	s := setUp(t, forgetest.New(t, forge.GitLab), forgetest.PullState{Changed: []string{"a"}, Preparing: true})
	_, err := s.Touches(t.Context(), s.read, func(string) bool { return true })
	wantError(t, err, fault.Unavailable, "no list of changes yet")
}

func TestCheckIsTheNewestOfItsName(t *testing.T) {
	forgetest.EachKind(t, func(t *testing.T, f *forgetest.Forge) {
		s := setUp(t, f, forgetest.PullState{Fork: true})
		expect := func(name string, want forge.State) {
			t.Helper()
			if got, err := s.Check(t.Context(), s.read, name); err != nil || got != want {
				t.Fatalf("want %s, got %s, %v", want, got, err)
			}
		}
		s.repo.Check(s.pull.Head(), "lint", forge.Passed)
		expect("build image", forge.Waiting)
		for _, step := range [][2]forge.State{{forge.Running, forge.Waiting}, {forge.Failed, forge.Failed}, {forge.Passed, forge.Passed}} {
			s.repo.Check(s.pull.Head(), "build image", step[0])
			expect("build image", step[1])
		}
		if err := s.SetStatus(t.Context(), s.read, forge.Status{Name: "ci/outside", State: forge.Passed}); err != nil {
			t.Fatal(err)
		}
		expect("ci/outside", forge.Passed)
	})
}

func TestAGitLabCheckIsAlsoLookedUpInTheFork(t *testing.T) {
	t.Parallel()
	f := forgetest.New(t, forge.GitLab)
	s := setUp(t, f, forgetest.PullState{Fork: true})
	expect := func(when string, want forge.State) {
		t.Helper()
		if got, err := s.Check(t.Context(), s.read, "image"); err != nil || got != want {
			t.Errorf("%s: want %s, got %s, %v", when, want, got, err)
		}
	}
	expect("a private fork", forge.Waiting)
	fork := s.pull.ForkProject()
	fork.Check(s.pull.Head(), "image", forge.Passed)
	expect("passed in the fork", forge.Passed)

	forkAnswers := func(status int) {
		f.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
			return strings.HasPrefix(r.URL.Path, "/projects/"+fork.Name+"/") && answering(status, "")(w, r)
		})
	}
	forkAnswers(http.StatusForbidden)
	expect("private pipelines", forge.Waiting)
	forkAnswers(http.StatusBadGateway)
	_, err := s.Check(t.Context(), s.read, "image")
	wantError(t, err, fault.Unavailable, "502")

	f.Intercept(nil)
	s.repo.Check(s.pull.Head(), "image", forge.Failed)
	expect("the repo's own run outranks the fork's", forge.Failed)
}

func TestEveryStatusIsAcceptedTwice(t *testing.T) {
	forgetest.EachKind(t, func(t *testing.T, f *forgetest.Forge) {
		s := setUp(t, f, forgetest.PullState{Fork: true})
		for _, state := range []forge.State{forge.Waiting, forge.Running, forge.Failed, forge.Passed, forge.Withdrawn} {
			for range 2 {
				status := forge.Status{Name: "postern/shop", State: state, Description: strings.Repeat("é", 300)}
				if err := s.SetStatus(t.Context(), s.read, status); err != nil {
					t.Fatalf("%s: %v", state, err)
				}
			}
		}
		want := map[forge.Kind]int{forge.GitHub: 10, forge.GitLab: 8}[f.Kind]
		if got := s.repo.Statuses(s.pull.Head(), "postern/shop"); len(got) != want {
			t.Errorf("want %d statuses, got %v", want, got)
		}
	})
}

func TestAnAppTradesItsKeyForOneToken(t *testing.T) {
	t.Parallel()
	f := forgetest.New(t, forge.GitHub)
	f.UseApp()
	s := setUp(t, f, forgetest.PullState{})
	if login, open, err := s.Probe(t.Context(), shop); err != nil || login != "previews[bot]" || open != 1 {
		t.Fatalf("got %s, %d, %v", login, open, err)
	}
	if got := f.Calls("/access_tokens"); got != 1 {
		t.Errorf("asked for %d tokens", got)
	}
	_, err := s.PullRequest(t.Context(), "acme/other", 1)
	wantError(t, err, fault.Unavailable, "is the App installed on acme/other?")

	f.Config.App.PrivateKey = f.Secret("not a key")
	_, err = connect(t, f.Config, time.Now).PullRequest(t.Context(), shop, 7)
	wantError(t, err, fault.Unavailable, "is not an RSA private key")
}
