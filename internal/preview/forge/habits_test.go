package forge_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/preview/forge"
	"postern.dev/postern/internal/preview/forge/forgetest"
)

func (s fixture) set(t *testing.T, state forge.State) error {
	return s.SetStatus(t.Context(), s.read, forge.Status{Name: "postern/shop", State: state})
}

func TestAStatusNeverTurnsAGitLabPipelineGreen(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(*forgetest.Repo, string){
		"no CI":                  (*forgetest.Repo).NoPipeline,
		"skip ci":                func(r *forgetest.Repo, commit string) { r.Pipeline(commit, "skipped") },
		"a file that is broken":  func(r *forgetest.Repo, commit string) { r.Pipeline(commit, "failed") },
		"every job skipped":      func(r *forgetest.Repo, commit string) { r.Pipeline(commit, "", "skipped") },
		"one of two jobs failed": func(r *forgetest.Repo, commit string) { r.Pipeline(commit, "", "success", "failed") },
		"a job that still runs":  func(r *forgetest.Repo, commit string) { r.Pipeline(commit, "", "running") },
	} {
		s := setUp(t, forgetest.New(t, forge.GitLab), forgetest.PullState{})
		prepare(s.repo, s.pull.Head())
		before := s.repo.PipelineStatus(s.pull.Head())
		for _, state := range []forge.State{forge.Waiting, forge.Running, forge.Withdrawn, forge.Failed, forge.Passed} {
			if err := s.set(t, state); err != nil && !errors.Is(err, forge.ErrNoPipeline) {
				t.Fatalf("%s: %v", name, err)
			}
		}
		if got := s.repo.PipelineStatus(s.pull.Head()); got != before {
			t.Errorf("%s: the pipeline went from %q to %q", name, before, got)
		}
	}
}

func TestWhatAStatusDoesToAGitLabPipelineThatHasPassed(t *testing.T) {
	t.Parallel()
	s := setUp(t, forgetest.New(t, forge.GitLab), forgetest.PullState{})
	for state, want := range map[forge.State]string{
		forge.Waiting: "pending", forge.Running: "running", forge.Failed: "failed", forge.Passed: "success", forge.Withdrawn: "success",
	} {
		must.Succeed(t, s.set(t, state))
		if got := s.repo.PipelineStatus(s.pull.Head()); got != want {
			t.Errorf("%s: the pipeline is %s, want %s", state, got, want)
		}
	}
}

func TestAStatusThatIsAloneInItsPipelineIsCanceled(t *testing.T) {
	t.Parallel()
	s := setUp(t, forgetest.New(t, forge.GitLab), forgetest.PullState{})
	s.repo.Pipeline(s.pull.Head(), "skipped")
	s.repo.Check(s.pull.Head(), "postern/shop", forge.Running)
	s.repo.Check(s.pull.Head(), "postern/docs", forge.Passed)
	must.Succeed(t, s.set(t, forge.Passed))
	if got := s.repo.PipelineStatus(s.pull.Head()); got != "canceled" {
		t.Errorf("the pipeline is %s", got)
	}
}

func TestAPreviewThatEndsWhileTheOnlyJobIsRetriedLeavesThePipelineToThatJob(t *testing.T) {
	t.Parallel()
	for _, retried := range []forge.State{forge.Running, forge.Failed} {
		s := setUp(t, forgetest.New(t, forge.GitLab), forgetest.PullState{})
		must.Succeed(t, s.set(t, forge.Running))
		s.repo.Check(s.pull.Head(), "job 0", retried)
		must.Succeed(t, s.set(t, forge.Passed))
		meanwhile := s.repo.PipelineStatus(s.pull.Head())
		s.repo.Check(s.pull.Head(), "job 0", forge.Passed)
		if got := s.repo.PipelineStatus(s.pull.Head()); meanwhile == "success" || got != "success" {
			t.Errorf("%s: the pipeline was %s, and then %s", retried, meanwhile, got)
		}
	}
}

func TestAProtectedBranchIsNamed(t *testing.T) {
	t.Parallel()
	s := setUp(t, forgetest.New(t, forge.GitLab), forgetest.PullState{})
	s.repo.Protect()
	wantError(t, s.set(t, forge.Passed), fault.Unavailable, "on a protected branch")
}

func TestStatusesCanBeTurnedOff(t *testing.T) {
	forgetest.EachKind(t, func(t *testing.T, f *forgetest.Forge) {
		f.Config.CommitStatuses = new(false)
		must.Succeed(t, setUp(t, f, forgetest.PullState{}).set(t, forge.Failed))
		if f.Writes() > 0 {
			t.Error("a status was posted")
		}
	})
}

func TestTheCommentGoesOnAfterAGitLabTokenIsRotated(t *testing.T) {
	t.Parallel()
	f := forgetest.New(t, forge.GitLab)
	s := setUp(t, f, forgetest.PullState{})
	put := func(id int64, text string) int64 {
		return must.Get(s.PutComment(t.Context(), s.read, forge.StickyComment{ID: id, Marker: "<!-- marker -->", Text: text}))(t)
	}
	put(0, "one")
	first := put(0, "two")
	f.RotateToken()
	put(put(first, "three"), "four")
	put(first, "five") // by a process that has missed the new ID
	if got := s.pull.Comments(forgetest.NextBot); len(got) != 1 || !strings.HasSuffix(got[0].Body, "five") {
		t.Errorf("want one new comment, kept up to date, got %+v", got)
	}
}

func TestAFineGrainedTokenWaitsForAJobOfActions(t *testing.T) {
	t.Parallel()
	f := forgetest.New(t, forge.GitHub)
	f.UseFineGrainedToken()
	s := setUp(t, f, forgetest.PullState{})
	s.repo.Check(s.pull.Head(), "lint", forge.Passed)
	for _, step := range [][2]forge.State{{forge.Running, forge.Waiting}, {forge.Failed, forge.Failed}, {forge.Passed, forge.Passed}} {
		s.repo.Check(s.pull.Head(), "image", step[0])
		if got := must.Get(s.Check(t.Context(), s.read, "image"))(t); got != step[1] {
			t.Errorf("want %s, got %s", step[1], got)
		}
	}
	if got := f.Calls("/check-runs"); got != 1 {
		t.Errorf("asked for checks %d times", got)
	}

	f.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		return strings.Contains(r.URL.Path, "/actions/") && answering(http.StatusForbidden, "")(w, r)
	})
	_, err := s.Check(t.Context(), s.read, "image")
	wantError(t, err, fault.Unavailable, "needs read access to Actions")
}

func TestAPullRequestThatWaitsCostsNoGitHubQuota(t *testing.T) {
	t.Parallel()
	f := forgetest.New(t, forge.GitHub)
	s := setUp(t, f, forgetest.PullState{Fork: true})
	sweep := func() (approved bool) {
		must.Get(s.OpenPullRequests(t.Context(), shop))(t)
		pull := must.Get(s.PullRequest(t.Context(), shop, 7))(t)
		must.Get(s.Check(t.Context(), pull, "image"))(t)
		return must.Get(s.Approved(t.Context(), pull))(t)
	}
	sweep()
	before := f.QuotaUsed()
	if sweep() || f.QuotaUsed() != before {
		t.Errorf("a sweep that found nothing new cost %d calls", f.QuotaUsed()-before)
	}

	// The approval opens a second page, and leaves the first as it was.
	for range 100 {
		s.pull.Say(forgetest.Reader, "+1")
	}
	sweep()
	s.pull.Say(forgetest.Maintainer, forge.ApprovalFor(s.pull.Head()))
	for range 2 {
		if !sweep() {
			t.Error("the approval was missed")
		}
	}
}
