package forges_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/forge/forgetest"
	"postern.dev/postern/internal/sandbox/node"
)

func TestTheCommentGivesTheCause(t *testing.T) {
	onEachForge(t, func(t *testing.T, f *forgetest.Forge) {
		s := newFixture(t, f, echo, notSweeping, blueprintSet{"shop": {}})
		pull := s.open(1, web("one", goodContainer+", securityContext: {privileged: true}"), forgetest.PullState{})
		s.deliver(pull.Event("opened"))
		s.until(s.reconciled, says(pull, "was refused", "deploy/web.yaml:10: Deployment/web: [baseline/privileged]"),
			s.marked("shop", pull, "fail"))
		calls := f.Calls("tarball") + f.Calls("archive")
		s.deliver(pull.Event("opened"))
		s.until(s.reconciled, s.never("shop", pull))
		if f.Calls("tarball")+f.Calls("archive") != calls {
			t.Error("a refused commit was downloaded again")
		}

		push := func(files forgetest.Files, state string, texts ...string) {
			t.Helper()
			pull.Push(files)
			s.deliver(pull.Event("synchronize"))
			s.until(says(pull, texts...), s.marked("shop", pull, state))
		}
		push(web("two", "image: "+node.InvalidImage.Image()), "fail", "has failed", "- `Deployment/web: ", "InvalidImageName")
		push(web("three", goodContainer), "success", "is ready", "**<http://pr-1.preview.example.com>**", " · expires ")
		history := s.repo.Statuses(pull.Head(), string(s.postern.Module)+"/shop")
		if history[len(history)-1].URL != "http://pr-1.preview.example.com" {
			t.Errorf("the status has no link: %+v", history)
		}
		push(forgetest.Files{"deploy/a`@everyone.yaml": "kind: [\n/merge"}, "fail", "was refused",
			"- `` deploy/a`@everyone.yaml:", "An earlier commit is still deployed")
	})
}

func TestFeedbackThatFailsHarmsNoEnvironmentAndCatchesUp(t *testing.T) {
	onEachForge(t, func(t *testing.T, f *forgetest.Forge) {
		s := newFixture(t, f, nil, notSweeping, blueprintSet{"shop": {}})
		gateway := s.postern.Serve(t, "--tick-interval=0", "--log-level=debug")
		s.api = gateway.Endpoint
		f.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
			return r.Method != http.MethodGet && forgetest.Maintenance(http.StatusInternalServerError)(w, r)
		})
		pull := s.open(1, settings("one"), forgetest.PullState{})
		s.deliver(pull.Event("opened"))
		s.until(s.reconciled, s.is("shop", pull, preview.Ready))
		s.now(silent(pull))
		f.Intercept(nil)
		s.until(says(pull, "is ready"), s.marked("shop", pull, "success"))

		records, err := s.stored("wish")
		everything := fmt.Sprintf("%s %s %v", gateway.Process.Output(), records, pull.Comments(forgetest.Postern))
		if err != nil || !strings.Contains(everything, "500 Internal Server Error") {
			t.Errorf("the failure was not logged: %v\n%s", err, everything)
		}
		for _, secret := range []string{forgetest.Token, forgetest.WebhookSecret, forgetest.DownloadToken} {
			if strings.Contains(everything, secret) {
				t.Errorf("%s is in a log, a record or a comment", secret)
			}
		}
	})
}

// Each CLI call is a new process, as a cold Lambda is, so only the record can remember the limit.
func TestARateLimitOutlivesTheProcess(t *testing.T) {
	s := newFixture(t, onGitHub(t), nil, notSweeping, blueprintSet{"shop": {}})
	pull := s.open(1, settings("one"), forgetest.PullState{})
	s.forge.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodGet {
			return false
		}
		w.Header().Set("Retry-After", "600")
		w.WriteHeader(http.StatusForbidden)
		return true
	})
	s.postern.Run(t, "tick").Expect(t, 1, "provisioned", "rate limit")
	s.postern.Run(t, "tick").Expect(t, 0)
	s.now(s.serves("shop", pull, "one", pull.Head()))
	if s.forge.Writes() != 1 {
		t.Errorf("%d writes were tried", s.forge.Writes())
	}
}

func TestADenialIsReconsideredWhenThePoliciesChange(t *testing.T) {
	s := newFixture(t, onGitHub(t), nil, sweeping, blueprintSet{"shop": {}})
	pull := s.open(1, settings("one"), forgetest.PullState{})
	tickWith := func(rule string) {
		t.Helper()
		s.postern.WriteFile(t, "policies/rule.rego", "package rule\n\n"+rule+"\n")
		s.postern.With("POSTERN_POLICIES", "policies").Run(t, "tick").Expect(t, 0)
	}
	const denial = `deny contains "no settings" if input.request.kind.kind == "ConfigMap"`
	tickWith(denial)
	tickWith(denial)
	s.now(says(pull, "was refused", "no settings"))
	if s.forge.Calls("/tarball") != 1 {
		t.Errorf("%d downloads under the same policies", s.forge.Calls("/tarball"))
	}
	tickWith(strings.Replace(denial, "ConfigMap", "Pod", 1))
	s.now(says(pull, "is ready"), s.serves("shop", pull, "one", pull.Head()))
}

func TestPoliciesThatDoNotLoadAreNotTheCommitsFault(t *testing.T) {
	s := newFixture(t, onGitHub(t), nil, sweeping, blueprintSet{"shop": {}})
	pull := s.open(1, settings("one"), forgetest.PullState{})
	s.postern.WriteFile(t, "policies/rule.rego", "package rule\n\ndeny contains {")
	s.postern.With("POSTERN_POLICIES", "policies").Run(t, "tick").Expect(t, 1, "rule.rego")
	s.now(says(pull, "is queued"))
	if says(pull, "rule.rego")() == nil {
		t.Error("the operator's error is in the comment")
	}
}
