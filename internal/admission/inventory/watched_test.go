package inventory

import (
	"context"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"

	"postern.dev/postern/internal/sandbox/apiproxy"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/policies"
)

func TestAColdInventoryIsNotHealthyWhileTheApiserverIsFrozen(t *testing.T) {
	t.Parallel()
	proxy := apiproxy.New(t, sandboxtest.Shared(t).Client)
	asked, thawed := make(chan struct{}), make(chan struct{})
	noteAsked := sync.OnceFunc(func() { close(asked) })
	proxy.Inject(func(w http.ResponseWriter, r *http.Request, apiserver http.Handler) {
		noteAsked()
		<-thawed
		apiserver.ServeHTTP(w, r)
	})

	watched := &Watched{Live: &Live{Kube: proxy.Client}, Log: slog.New(slog.DiscardHandler)}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		_ = watched.Run(t.Context(), func(context.Context) []policies.Need { return []policies.Need{Namespaces} })
	})

	<-asked
	if err := watched.Err(); err == nil || !strings.Contains(err.Error(), "Namespace") {
		t.Errorf("while it is frozen: got %v", err)
	}
	close(thawed)
	sandboxtest.Eventually(t, watched.Err)
}
