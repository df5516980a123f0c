package forges_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"postern.dev/postern/internal/preview/forge/forgetest"
	"postern.dev/postern/internal/preview/forge/trigger"
	"postern.dev/postern/internal/sandbox/apiproxy"
	"postern.dev/postern/internal/sandbox/node"
)

// printing stands in for the kubelet: every container has printed as many numbered lines as the counter says.
func (s fixture) printing(count *atomic.Int32) fixture {
	proxy := apiproxy.New(s.t, s.postern.Cluster.Client)
	proxy.Inject(func(w http.ResponseWriter, r *http.Request, apiserver http.Handler) {
		if !strings.HasSuffix(r.URL.Path, "/log") {
			apiserver.ServeHTTP(w, r)
			return
		}
		for n := range count.Load() {
			fmt.Fprintf(w, "2026-03-02T09:00:%02dZ @everyone line %d.\n", n+1, n+1)
		}
	})
	s.postern = s.postern.On(proxy.Cluster, s.postern.Module)
	return s
}

func TestAFailureLinksToTheConsoleAndARefusalIsInTheHistory(t *testing.T) {
	s := newFixture(t, onGitHub(t), nil, sweeping, blueprintSet{"shop": {}})
	s.api = lambda(t, s.postern.With("POSTERN_CONSOLE_URL", "https://postern.example.com/"))
	pull := s.open(1, web("one", "image: '"+node.InvalidImage.Image()+"'"), forgetest.PullState{})
	id := s.id("shop", pull)
	link := "https://postern.example.com/console/environments/" + id + "/logs"
	s.until(says(pull, "has failed", link), s.marked("shop", pull, "fail"))
	if statuses := s.repo.Statuses(pull.Head(), string(s.postern.Module)+"/shop"); statuses[len(statuses)-1].URL != link {
		t.Errorf("the statuses are %+v", statuses)
	}
	s.api.Call(t, http.MethodGet, "/v1/environments/"+id+"/logs", nil).Expect(t, http.StatusOK, "InvalidImageName")
	s.postern.Run(t, "status", "--status", "failed").Expect(t, 0, "BLUEPRINT", id+"  shop")

	pull.Push(web("two", goodContainer+", securityContext: {privileged: true}"))
	s.until(says(pull, "was refused"))
	s.postern.Run(t, "history", id).Expect(t, 0, pull.Head()[:7]+"  refused", "privileged")
}

func TestACommentQuotesLogsOnlyIfTheBlueprintAsksAndAFollowerOutlastsTheGateway(t *testing.T) {
	var printed atomic.Int32
	printed.Store(1)
	blueprints := blueprintSet{"quiet": {}, "shop": {PullRequests: trigger.Rules{LogLines: 5}}}
	s := newFixture(t, onGitHub(t), nil, notSweeping, blueprints).printing(&printed)
	gateway := s.postern.With("POSTERN_READY_TIMEOUT", "1s").Serve(t, "--tick-interval=0")
	s.api = gateway.Endpoint
	pull := s.open(1, web("one", "image: '"+node.Crash.Image()+"'"), forgetest.PullState{})
	s.deliver(pull.Event("opened"))
	s.until(says(pull, "`quiet` has failed", "`shop` has failed", "Its log ends:\n\n- `@everyone line 1.`"))
	if comment := pull.Comments(forgetest.Postern)[0].Body; strings.Count(comment, "line 1.") != 1 {
		t.Errorf("want only shop's log, got:\n%s", comment)
	}

	remote := s.postern.With("POSTERN_GATEWAY", gateway.URL).With("POSTERN_GATEWAY_CA", gateway.Certificate.CertFile).With("KUBECONFIG", "")
	follower := remote.Start(t, "logs", s.id("shop", pull), "--follow")
	follows := func(last int) check {
		return func() error {
			if output := follower.Output(); strings.Count(output, " line ") != last || !strings.Contains(output, fmt.Sprintf("line %d.", last)) {
				return fmt.Errorf("want each line up to %d once, got:\n%s", last, output)
			}
			return nil
		}
	}
	s.until(follows(1))
	gateway.Process.Kill()
	printed.Store(3)
	gateway.Restart(t)
	s.until(follows(3))
}
