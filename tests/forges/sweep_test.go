package forges_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/forge"
	"postern.dev/postern/internal/preview/forge/forgetest"
	"postern.dev/postern/internal/preview/forge/trigger"
)

func TestTheSweepStandsInForEveryLostDelivery(t *testing.T) {
	onEachForge(t, func(t *testing.T, f *forgetest.Forge) {
		s := newFixture(t, f, lambda, sweeping, blueprintSet{"shop": {PullRequests: trigger.Rules{WaitForCheck: "image"}}})
		idle := s.open(1, settings("old"), forgetest.PullState{UpdatedAt: time.Now().AddDate(0, -6, 0)})
		draft := s.open(2, settings("draft"), forgetest.PullState{Draft: true})
		pull := s.open(3, settings("one"), forgetest.PullState{})
		s.until(says(pull, "is waiting"))
		s.repo.Check(pull.Head(), "image", forge.Passed)
		s.until(says(pull, "is ready"), s.serves("shop", pull, "one", pull.Head()))
		s.repo.Check(pull.Push(settings("two")), "image", forge.Passed)
		s.until(says(pull, "is ready", pull.Head()[:7]), s.serves("shop", pull, "two", pull.Head()))

		// One that has only just changed is read once more.
		pull.Change(func(state *forgetest.PullState) { state.UpdatedAt = time.Now().Add(-time.Hour) })
		s.tick()
		s.until(s.reconciled)
		calls := f.Calls("")
		s.tick()
		if f.Calls("") != calls+1 {
			t.Errorf("a sweep with nothing to do made %d calls", f.Calls("")-calls)
		}
		pull.Become(forgetest.Merged)
		s.until(s.noRecords, says(pull, "was removed"), s.going("shop", pull))
		s.now(silent(idle), s.never("shop", idle), silent(draft), s.never("shop", draft))
	})
}

func TestOnlyAPositiveClosedTearsDown(t *testing.T) {
	emptyListing := func(otherwise forgetest.Interceptor) forgetest.Interceptor {
		return func(w http.ResponseWriter, r *http.Request) bool {
			if !r.URL.Query().Has("state") {
				return otherwise(w, r)
			}
			fmt.Fprint(w, "[]")
			return true
		}
	}
	onEachForge(t, func(t *testing.T, f *forgetest.Forge) {
		s := newFixture(t, f, echo, sweeping, blueprintSet{"shop": {}})
		pull := s.open(1, settings("one"), forgetest.PullState{})
		s.until(s.reconciled, says(pull, "is ready"))
		pull.Become(forgetest.Closed)
		for _, outage := range []struct {
			answer forgetest.Interceptor
			cause  string
		}{
			{forgetest.Maintenance(http.StatusOK), "is not what its API sends"},
			{forgetest.Maintenance(http.StatusServiceUnavailable), "503 Service Unavailable"},
			{emptyListing(forgetest.Maintenance(http.StatusNotFound)), "404 Not Found"},
		} {
			f.Intercept(outage.answer)
			if err := s.tick().Err(); !strings.Contains(fmt.Sprint(err), outage.cause) {
				t.Errorf("want tick to report %q, got %v", outage.cause, err)
			}
			s.now(s.is("shop", pull, preview.Ready), says(pull, "is ready"))
		}
		f.Intercept(nil)
		s.until(says(pull, "was removed"), s.going("shop", pull))
	})
}

func TestASweepWaitsItsInterval(t *testing.T) {
	s := newFixture(t, onGitHub(t), echo, notSweeping, blueprintSet{"shop": {}})
	s.postern.Run(t, "tick").Expect(t, 0)
	s.tick()
	if s.forge.Calls("/pulls") != 1 {
		t.Errorf("three ticks in two processes listed %d times", s.forge.Calls("/pulls"))
	}
}

func TestWhatHasEndedStaysGoneUntilAPush(t *testing.T) {
	s := newFixture(t, onGitHub(t), echo, sweeping, blueprintSet{"shop": {TTL: metav1.Duration{Duration: time.Hour}}})
	expiring, unwanted := s.open(1, settings("one"), forgetest.PullState{}), s.open(2, settings("one"), forgetest.PullState{})
	s.until(says(expiring, "is ready", " · expires "), says(unwanted, "is ready"))
	s.provision(`{"blueprint": "shop", "pr": 1, "ttl": "1ms"}`)
	s.api.Call(t, http.MethodDelete, "/v1/environments/"+s.id("shop", unwanted), nil)
	s.until(says(expiring, "has expired"), says(unwanted, "was torn down"))

	s.deliver(expiring.Event("edited"), unwanted.Event("labeled"))
	s.until(s.reconciled)
	s.now(s.going("shop", expiring), s.going("shop", unwanted))
	expiring.Push(settings("two"))
	s.until(says(expiring, "is ready"), s.serves("shop", expiring, "two", expiring.Head()))
	s.now(s.going("shop", unwanted))
}

func TestTheCLIAloneFollowsPullRequests(t *testing.T) {
	f := onGitHub(t)
	f.UseApp()
	s := newFixture(t, f, nil, sweeping, blueprintSet{"shop": {}, "demo": {PullRequests: trigger.Rules{Manual: true}}})
	pull := s.open(1, settings("one"), forgetest.PullState{})
	s.postern.Run(t, "doctor").Expect(t, 0, "signed in as previews[bot]; open pull requests: 1")
	s.postern.Run(t, "provision", "--blueprint", "demo", "--pr", "1").Expect(t, 0, "ready", pull.Head())
	s.postern.Run(t, "tick").Expect(t, 0, "provisioned "+s.id("shop", pull))
	s.now(says(pull, "Preview `shop` is ready"), s.serves("demo", pull, "one", pull.Head()))

	pull.Become(forgetest.Closed)
	s.postern.Run(t, "tick").Expect(t, 0, "tore down "+s.id("shop", pull), "tore down "+s.id("demo", pull))
}
