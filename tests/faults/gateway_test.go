package faults_test

import (
	"net/http"
	"sync"
	"syscall"
	"testing"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/tests/harness"
)

// The record, the namespace, and at least two of the objects.
const fewestSteps = 4

// eachStep calls try with 1, 2, 3 and so on, until an operation ends before its nth write. It gives every n tried.
func eachStep(t *testing.T, try func(n int) (reached bool)) (steps []int) {
	t.Helper()
	for n, reached := 1, true; reached; n++ {
		steps, reached = append(steps, n), try(n)
	}
	if len(steps) <= fewestSteps {
		t.Fatalf("only %d steps were interrupted", len(steps)-1)
	}
	return steps
}

func TestAGatewayKilledAfterAnyWriteIsFinishedByAnother(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		before, desired string // commits, or "" for no environment
	}{"provision": {"", oldCommit}, "push": {oldCommit, newCommit}, "teardown": {oldCommit, ""}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, harness.OnCluster(t))
			victim, tapped := s.victim(t)
			prs := eachStep(t, func(pr int) bool {
				if c.before != "" {
					must.Succeed(t, s.steady.request(t, pr, c.before))
				}
				victim.Restart(t)
				process := victim.Process
				reached := atWrite(tapped, pr, func(deliver func() int) { deliver(); process.Kill() })
				if err := victim.request(t, pr, c.desired); (err != nil) != reached() {
					t.Fatalf("at write %d, killed is %t and the call gave %v", pr, reached(), err)
				}
				return reached()
			})

			// Nobody repeats the calls. Only a kill before the record is written may lose the request, and the caller saw that one fail.
			commits, recorded := s.converge(t, prs...), false
			for _, pr := range prs {
				recorded = recorded || commits[pr] == c.desired || pr >= fewestSteps
				if want := map[bool]string{false: c.before, true: c.desired}[recorded]; commits[pr] != want {
					t.Errorf("killed after write %d, it came to %q, want %q", pr, commits[pr], want)
				}
			}
		})
	}
}

// overtake freezes a gateway just as it sends its nth write, runs meanwhile, and
// only then lets the write arrive and the gateway wake.
func overtake(t *testing.T, s scene, n int, frozen func(gateway), meanwhile func()) (reached bool) {
	victim, tapped := s.victim(t)
	defer victim.Process.Kill()
	stopped, release, finished := make(chan struct{}), make(chan struct{}), make(chan struct{})
	wake := sync.OnceFunc(func() { close(release) })
	defer wake()
	atWrite(tapped, n, func(deliver func() int) {
		_ = victim.Process.Signal(syscall.SIGSTOP)
		close(stopped)
		<-release
		deliver()
		_ = victim.Process.Signal(syscall.SIGCONT)
	})
	go func() { frozen(victim); close(finished) }()
	select {
	case <-stopped:
		reached = true
	case <-finished:
	}
	meanwhile()
	wake()
	<-finished
	return reached
}

func TestAGatewayFrozenAtAnyWriteCannotUndoALaterRequest(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ before, early, late string }{
		"a push overtakes a provision":     {"", oldCommit, newCommit},
		"a teardown overtakes a provision": {"", oldCommit, ""},
		"a reopening overtakes a teardown": {oldCommit, "", newCommit},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, harness.OnCluster(t))
			ordered := map[int]bool{} // the early request was recorded before the late one was made
			prs := eachStep(t, func(pr int) bool {
				if c.before != "" {
					must.Succeed(t, s.steady.request(t, pr, c.before))
				}
				return overtake(t, s, pr, func(victim gateway) { _ = victim.request(t, pr, c.early) }, func() {
					ordered[pr] = pr > 1 && s.steady.status(t, pr).Status == http.StatusOK
					must.Succeed(t, s.steady.request(t, pr, c.late))
				})
			})
			for pr, commit := range s.converge(t, prs...) {
				if commit != c.late && (ordered[pr] || commit != c.early) {
					t.Errorf("frozen at write %d, it came to %q, want %q", pr, commit, c.late)
				}
			}
		})
	}
}

func TestAGatewayFrozenPastItsLeaseIsTakenOver(t *testing.T) {
	t.Parallel()
	postern := harness.OnCluster(t)
	postern.WriteFile(t, "postern.yaml", "defaultBlueprint: {maxEnvironments: 5}")
	s := newScene(t, postern)
	must.Succeed(t, s.steady.request(t, 1, oldCommit)) // so that the first write below takes the cap's lease

	overtake(t, s, 2, func(victim gateway) { _ = victim.request(t, 2, oldCommit) }, func() {
		sandboxtest.Eventually(t, func() error { return s.steady.request(t, 2, newCommit) })
	})
	if commits := s.converge(t, 1, 2); commits[1] != oldCommit || commits[2] != newCommit {
		t.Errorf("got %v", commits)
	}
}
