package forges_test

import (
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/preview/forge"
	"postern.dev/postern/internal/preview/forge/forgetest"
	"postern.dev/postern/internal/preview/forge/trigger"
)

func TestBlueprintsShareARepoAndAComment(t *testing.T) {
	onEachForge(t, func(t *testing.T, f *forgetest.Forge) {
		s := newFixture(t, f, echo, notSweeping, blueprintSet{
			"web":     {PullRequests: trigger.Rules{Paths: trigger.Patterns{"web/", "!**/*.md"}, Drafts: true}},
			"release": {PullRequests: trigger.Rules{BaseBranches: trigger.Patterns{"release/*"}, SkipLabels: []string{"no-preview"}}},
		})
		pull := s.open(1, settings("one"), forgetest.PullState{Base: "release/2", Draft: true, Changed: []string{"web/README.md"}})
		change := func(action string, edit func(*forgetest.PullState), checks ...check) {
			t.Helper()
			pull.Change(edit)
			s.deliver(pull.Event(action))
			s.until(append([]check{s.reconciled}, checks...)...)
		}
		change("opened", func(*forgetest.PullState) {}, silent(pull), s.never("web", pull), s.never("release", pull))
		change("synchronize", func(p *forgetest.PullState) { p.Changed = []string{"web/main.go"} },
			says(pull, "`web` is ready"), s.never("release", pull))
		change("ready_for_review", func(p *forgetest.PullState) { p.Draft = false },
			says(pull, "`web` is ready", "`release` is ready"), s.marked("web", pull, "success"), s.marked("release", pull, "success"))
		change("edited", func(p *forgetest.PullState) { p.Base = "main" },
			says(pull, "`web` is ready", "`release` was removed", "the base branch main gets no previews"), s.going("release", pull))
		// A close tears down whether or not the pull request still passes the filters.
		change("closed", func(p *forgetest.PullState) { p.State, p.Changed = forgetest.Closed, nil },
			says(pull, "`web` was removed"), s.going("web", pull), s.noRecords)
	})
}

func TestClosingWhatNeverDeployedSucceedsInSilence(t *testing.T) {
	s := newFixture(t, onGitHub(t), lambda, notSweeping, blueprintSet{"shop": {}})
	pull := s.open(1, settings("one"), forgetest.PullState{State: forgetest.Closed})
	s.deliver(pull.Event("closed"))
	s.until(s.noRecords)
	s.now(s.never("shop", pull))
	if s.forge.Writes() > 0 {
		t.Errorf("%d writes to the forge", s.forge.Writes())
	}
}

func TestWaitsForTheNamedCheckOnEachCommit(t *testing.T) {
	onEachForge(t, func(t *testing.T, f *forgetest.Forge) {
		s := newFixture(t, f, echo, notSweeping, blueprintSet{"shop": {PullRequests: trigger.Rules{WaitForCheck: "image"}}})
		pull := s.open(1, settings("one"), forgetest.PullState{})
		first := pull.Head()
		s.deliver(pull.Event("opened"))
		s.until(s.reconciled, says(pull, "once `image` passes"), s.marked("shop", pull, "pending"))
		s.expectReply(s.repo.Check(first, "lint", forge.Passed), http.StatusOK, "no preview waits")
		s.deliver(s.repo.Check(first, "image", forge.Failed))
		s.until(says(pull, "`image` failed"), s.marked("shop", pull, "fail"), s.never("shop", pull))
		s.deliver(s.repo.Check(first, "image", forge.Passed))
		s.until(says(pull, "is ready"), s.marked("shop", pull, "success"))

		pull.Push(settings("two"))
		s.deliver(pull.Event("synchronize"))
		s.until(s.reconciled, says(pull, "once `image` passes", "An earlier commit is still deployed", first[:7]))
		s.now(s.serves("shop", pull, "one", first))

		pull.Become(forgetest.Closed)
		s.deliver(pull.Event("closed"))
		s.until(s.marked("shop", pull, "success"))
	})
}

func TestAForkNeedsApprovalForEachCommitAndGetsNoSecrets(t *testing.T) {
	onEachForge(t, func(t *testing.T, f *forgetest.Forge) {
		copied := []string{"registry"}
		blueprints := blueprintSet{"shop": {CopySecrets: copied}, "trusting": {CopySecrets: copied, CopySecretsToForks: true}}
		s := newFixture(t, f, echo, notSweeping, blueprints)
		original := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "registry"}, StringData: map[string]string{"password": "hunter2"}}
		if _, err := s.secrets(s.postern.Module.SystemNamespace()).Create(t.Context(), original); err != nil {
			t.Fatal(err)
		}
		own, fork := s.open(1, settings("own"), forgetest.PullState{}), s.open(2, settings("one"), forgetest.PullState{Fork: true})
		first := fork.Head()
		approval := forge.ApprovalFor(first)
		s.deliver(own.Event("opened"), fork.Event("opened"), fork.Say(forgetest.Stranger, approval), fork.Say(forgetest.Reader, approval))
		s.until(s.reconciled, says(fork, "needs approval", approval), s.marked("shop", fork, "pending"), says(own, "`shop` is ready"))
		s.provision(`{"blueprint": "shop", "pr": 2}`).Expect(t, http.StatusConflict, approval)
		s.now(s.never("shop", fork), s.never("trusting", fork))

		s.deliver(fork.Say(forgetest.Maintainer, approval))
		s.until(says(fork, "`shop` is ready", "`trusting` is ready"))
		s.provision(`{"blueprint": "shop", "pr": 2}`).Expect(t, http.StatusOK)
		if s.hasSecret("shop", fork, "registry") || !s.hasSecret("trusting", fork, "registry") || !s.hasSecret("shop", own, "registry") {
			t.Error("the Secret must reach the repo's own branch, and a fork only where the blueprint says so")
		}

		second := fork.Push(settings("two"))
		s.deliver(fork.Event("synchronize"))
		s.until(s.reconciled, says(fork, forge.ApprovalFor(second)))
		s.now(s.serves("shop", fork, "one", first))
	})
}

func TestAFullBlueprintQueues(t *testing.T) {
	s := newFixture(t, onGitHub(t), echo, notSweeping, blueprintSet{
		"shop": {MaxEnvironments: 1}, "gated": {PullRequests: trigger.Rules{Manual: true, WaitForCheck: "image"}},
	})
	first, second := s.open(1, settings("one"), forgetest.PullState{}), s.open(2, settings("two"), forgetest.PullState{})
	s.deliver(first.Event("opened"))
	s.until(says(first, "is ready"))
	s.deliver(second.Event("opened"))
	s.until(s.reconciled, says(second, "is queued", "maxEnvironments is 1"))
	// Each retry is a download, so another commit's check must not hurry it.
	s.expectReply(s.repo.Check(s.repo.Commit(nil), "image", forge.Passed), http.StatusOK, "no preview waits")
	first.Become(forgetest.Closed)
	s.deliver(first.Event("closed"))
	s.until(says(second, "is ready"))
}

func TestWhatIsNotForUsIsTurnedAwayUnstored(t *testing.T) {
	onEachForge(t, func(t *testing.T, f *forgetest.Forge) {
		s := newFixture(t, f, echo, notSweeping, blueprintSet{"shop": {}})
		pull, calls := s.open(1, settings("one"), forgetest.PullState{}), f.Calls("")
		unsigned := pull.Event("opened")
		unsigned.Header.Del("X-Hub-Signature-256")
		unsigned.Header.Set("X-Gitlab-Token", "a-guess")
		s.expectReply(unsigned, http.StatusUnauthorized, "signature")
		s.expectReply(f.Sign("pull_request", []byte("{")), http.StatusBadRequest, "the delivery's body")
		push := f.Sign("push", []byte(`{"object_kind": "push", "commits": "`+strings.Repeat("x", 2<<20)+`"}`))
		s.expectReply(push, http.StatusOK, "the event push")
		s.expectReply(f.Repo("acme/other").Open(1, forgetest.PullState{}).Event("opened"), http.StatusOK, "no blueprint")
		s.expectReply(pull.Say(forgetest.Maintainer, "Nice."), http.StatusOK, "is not a command on a pull request")
		s.forgeName = "unknown"
		s.expectReply(pull.Event("opened"), http.StatusNotFound, "no forge of that name")
		s.now(s.noRecords)
		if f.Calls("") != calls {
			t.Errorf("they cost %d calls to the forge", f.Calls("")-calls)
		}
	})
}
