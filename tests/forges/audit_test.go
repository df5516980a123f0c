package forges_test

import (
	"fmt"
	"strings"
	"testing"

	"postern.dev/postern/internal/preview/forge/forgetest"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/tests/harness"
)

func TestWhatAForgeAsksForIsAudited(t *testing.T) {
	var gateway *harness.Gateway
	start := func(t *testing.T, p harness.Postern) harness.Endpoint {
		gateway = p.Serve(t, "--tick-interval=0", "--log-format=json")
		return gateway.Endpoint
	}
	s := newFixture(t, onGitHub(t), start, notSweeping, blueprintSet{"shop": {}})
	pull := s.open(1, settings("one"), forgetest.PullState{Author: forgetest.Maintainer})
	s.deliver(pull.Event("opened"))
	s.until(says(pull, "is ready"), s.reconciled)
	s.deliver(pull.Say(forgetest.Reader, "/postern teardown"))
	s.until(replied(pull, 1, "Only those who may push"), s.reconciled)
	s.command(pull, "unpin", "is not pinned")
	s.command(pull, "teardown", "is being torn down")

	id := s.id("shop", pull)
	for _, want := range []string{
		fmt.Sprintf(`"maintainer's pull request on hub","action":"create","environment":%q,"outcome":"done"`, id),
		`"reader on hub","action":"command","outcome":"refused"`,
		fmt.Sprintf(`"maintainer on hub","action":"unpin","environment":%q,"outcome":"refused"`, id),
		fmt.Sprintf(`"maintainer on hub","action":"teardown","environment":%q,"outcome":"done"`, id),
	} {
		sandboxtest.Eventually(t, func() error {
			if log := gateway.Process.Output(); strings.Count(log, `"msg":"audit","caller":`+want) != 1 {
				return fmt.Errorf("want one line with %s in:\n%s", want, log)
			}
			return nil
		})
	}
}
