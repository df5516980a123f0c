package forges_test

import (
	"net/http"
	"testing"

	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/preview/forge/forgetest"
	"postern.dev/postern/internal/preview/forge/trigger"
	"postern.dev/postern/tests/harness"
)

func TestALinkFollowsTheDescriptionAndTheCommentOffersToWake(t *testing.T) {
	onEachForge(t, func(t *testing.T, f *forgetest.Forge) {
		const console = "https://postern.example.com"
		start := func(t *testing.T, p harness.Postern) harness.Endpoint {
			return lambda(t, p.With("POSTERN_CONSOLE_URL", console))
		}
		s := newFixture(t, f, start, sweeping, blueprintSet{
			"api": {PullRequests: trigger.Rules{Paths: trigger.Patterns{"api/"}}},
			"web": {
				PullRequests: trigger.Rules{Paths: trigger.Patterns{"web/"}},
				Links:        map[string]blueprint.Link{"api": {Blueprint: "api", Fallback: blueprint.Address{Namespace: "staging"}}},
			},
		})
		back := s.open(1, settings("api"), forgetest.PullState{Branch: "stock", Changed: []string{"api/main.go"}})
		front := s.open(2, settings("web"), forgetest.PullState{Branch: "cart", Changed: []string{"web/main.js"}})
		s.deliver(back.Event("opened"), front.Event("opened"))
		s.until(says(front, "`web` is ready", "api: the fallback"))

		front.Change(func(p *forgetest.PullState) { p.Description = "Depends-On: #1" })
		s.deliver(front.Event("edited"))
		s.until(says(front, "`web` is ready", "api: "+s.id("api", back)))

		byHand := map[string]any{"blueprint": "web", "pr": 2}
		s.api.Call(t, http.MethodPost, "/v1/environments", byHand).Expect(t, http.StatusOK, s.id("api", back))

		back.Change(func(p *forgetest.PullState) { p.State = forgetest.Merged })
		s.deliver(back.Event("closed"))
		s.until(says(front, "`web` is ready", "api: the fallback"))

		var slept struct{ WakePath string }
		s.api.Call(t, http.MethodPost, "/v1/environments/"+s.id("web", front)+"/sleep", nil).Decode(t, &slept)
		s.until(says(front, "`web` is asleep", console+slept.WakePath), s.marked("web", front, "success"))
		s.api.Call(t, http.MethodPost, slept.WakePath, nil).Expect(t, http.StatusOK, "This preview is awake")
		s.until(says(front, "`web` is ready"))
	})
}
