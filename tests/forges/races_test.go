package forges_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/forge/forgetest"
	"postern.dev/postern/internal/sandbox/sandboxtest"
)

// holdArchives stalls downloads. It returns a function that waits for one to arrive, and one that lets all go on.
func holdArchives(t *testing.T, f *forgetest.Forge) (await, release func()) {
	arrived, released := make(chan struct{}, 16), make(chan struct{})
	release = sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	f.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.Contains(r.URL.Path, "/tarball") {
			select {
			case arrived <- struct{}{}:
			default:
			}
			<-released
		}
		return false
	})
	return func() {
		sandboxtest.Eventually(t, func() error {
			if len(arrived) == 0 {
				return errors.New("nothing asked for an archive")
			}
			return nil
		})
	}, release
}

func TestServeStartsAPreviewWithoutATick(t *testing.T) {
	onEachForge(t, func(t *testing.T, f *forgetest.Forge) {
		s := newFixture(t, f, echo, notSweeping, blueprintSet{"shop": {}})
		pull := s.open(1, settings("one"), forgetest.PullState{})
		s.deliver(pull.Event("opened"))
		sandboxtest.Eventually(t, func() error { return all(says(pull, "is ready"), s.serves("shop", pull, "one", pull.Head())) })
	})
}

func TestLambdaAnswersWhileTheForgeStallsAndTickFinishes(t *testing.T) {
	s := newFixture(t, onGitHub(t), lambda, notSweeping, blueprintSet{"shop": {}})
	pull := s.open(1, settings("one"), forgetest.PullState{})
	_, release := holdArchives(t, s.forge)
	s.deliver(pull.Event("opened"))
	s.now(s.never("shop", pull))
	release()
	s.until(says(pull, "is ready"), s.serves("shop", pull, "one", pull.Head()))
}

func TestOpenAndPushAtOnceThroughTwoGateways(t *testing.T) {
	s := newFixture(t, onGitHub(t), echo, notSweeping, blueprintSet{"shop": {}})
	other := s
	other.api = echo(t, s.postern)
	pull := s.open(1, settings("one"), forgetest.PullState{})
	await, release := holdArchives(t, s.forge)
	s.deliver(pull.Event("opened"))
	await()
	newest := pull.Push(settings("two"))
	other.deliver(pull.Event("synchronize"), pull.Event("opened"))
	release()
	// With no tick: whoever holds the lock must notice the changes that came meanwhile.
	sandboxtest.Eventually(t, func() error {
		return all(s.reconciled, says(pull, "is ready", newest[:7]), s.serves("shop", pull, "two", newest))
	})
	var listed preview.Page
	s.api.Call(t, http.MethodGet, "/v1/environments", nil).Decode(t, &listed)
	if len(listed.Items) != 1 {
		t.Errorf("want one environment, got %+v", listed.Items)
	}
}

func TestCloseWhileADeployRunsAndALatePush(t *testing.T) {
	s := newFixture(t, onGitHub(t), echo, notSweeping, blueprintSet{"shop": {}})
	pull := s.open(1, settings("one"), forgetest.PullState{})
	await, release := holdArchives(t, s.forge)
	s.deliver(pull.Event("opened"))
	await()
	pull.Push(settings("two"))
	late := pull.Event("synchronize")
	pull.Become(forgetest.Closed)
	s.deliver(pull.Event("closed"))
	release()
	s.until(s.noRecords, says(pull, "was removed"), s.going("shop", pull))

	s.deliver(late)
	s.until(s.noRecords, s.is("shop", pull, preview.TornDown))
	s.provision(`{"blueprint": "shop", "pr": 1}`).Expect(t, http.StatusConflict, "acme/shop#1 is closed")
	if got := s.forge.Calls("/tarball"); got != 1 {
		t.Errorf("%d downloads, so something tried to revive it", got)
	}
}

func TestReopenAtOnceStartsAfresh(t *testing.T) {
	s := newFixture(t, onGitHub(t), echo, notSweeping, blueprintSet{"shop": {}})
	pull := s.open(1, settings("one"), forgetest.PullState{})
	s.deliver(pull.Event("opened"))
	s.until(says(pull, "is ready"))
	first := s.environment("shop", pull)

	pull.Become(forgetest.Closed)
	s.deliver(pull.Event("closed"))
	s.until(says(pull, "was removed"))
	pull.Become(forgetest.Open)
	s.deliver(pull.Event("reopened"))
	s.until(says(pull, "is ready"), s.serves("shop", pull, "one", pull.Head()))
	if second := s.environment("shop", pull); !second.CreatedAt.After(first.CreatedAt) {
		t.Errorf("it is still the environment of %s", second.CreatedAt)
	}
}

func TestAnOlderCommitDoesNotStay(t *testing.T) {
	s := newFixture(t, onGitHub(t), echo, sweeping, blueprintSet{"shop": {}})
	pull := s.open(1, settings("one"), forgetest.PullState{})
	older, newest := pull.Head(), pull.Push(settings("two"))
	s.until(s.reconciled, says(pull, "is ready"))
	s.provision(fmt.Sprintf(`{"blueprint": "shop", "pr": 1, "sha": %q}`, older)).Expect(t, http.StatusConflict, newest[:7], "pin it")
	// Files skip the forge. This has the effect of a process that was frozen in the middle of a reconcile, and wakes.
	late := map[string]any{"blueprint": "shop", "pr": 1, "sha": older, "files": settings("one")}
	s.api.Call(t, http.MethodPost, "/v1/environments", late).Expect(t, http.StatusOK, older)
	s.until(s.serves("shop", pull, "two", newest))
}
