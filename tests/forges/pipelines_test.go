package forges_test

import (
	"testing"

	"postern.dev/postern/internal/preview/forge"
	"postern.dev/postern/internal/preview/forge/forgetest"
)

func TestAGitLabStatusWaitsForAJobToPassAndTheCommentDoesNot(t *testing.T) {
	t.Parallel()
	s := newFixture(t, forgetest.New(t, forge.GitLab), echo, notSweeping, blueprintSet{"shop": {}})
	pull := s.open(1, settings("one"), forgetest.PullState{})
	s.repo.Pipeline(pull.Head(), "skipped")
	s.deliver(pull.Event("opened"))
	s.until(s.reconciled, says(pull, "is ready"))
	if got := s.repo.PipelineStatus(pull.Head()); got != "skipped" {
		t.Fatalf("the skipped pipeline is now %s", got)
	}
	s.repo.Pipeline(pull.Head(), "", "success")
	s.until(s.marked("shop", pull, "success"))
}

func TestManifestsThatTheArchiveLeavesOutAreExplained(t *testing.T) {
	s := newFixture(t, onGitHub(t), nil, sweeping, blueprintSet{"shop": {}})
	files := settings("one")
	files[".gitattributes"] = "/deploy export-ignore\n"
	pull := s.open(1, files, forgetest.PullState{})
	s.postern.Run(t, "tick").Expect(t, 0)
	s.now(says(pull, "was refused", "deploy: no such file", "marks export-ignore"))
}
