package preview_test

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"postern.dev/postern/functions"
	"postern.dev/postern/functions/status"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/kube/logs"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/sandbox/sandboxtest"
)

// silent gives an environment whose container has printed nothing, and a query that has nothing new to show.
func (f *fixture) silent() (e preview.Environment, query logs.Query) {
	e = f.await(f.provision(push(1, "a", deployment("web", "nginx", ""))).ID, preview.Ready)
	f.printing()
	sandboxtest.Eventually(f.t, func() error {
		found := f.logs(e.ID, query)
		query.Cursor = found.Cursor
		if !found.IsEmpty() || len(found.Containers) != 1 {
			return fmt.Errorf("got %+v", found)
		}
		return nil
	})
	return e, query
}

func TestAFollowerListsTheSecretsOnceAsItWaits(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	e, query := f.silent()
	var looks, secretLists atomic.Int32
	f.tap.Inject(func(w http.ResponseWriter, r *http.Request, apiserver http.Handler) {
		switch {
		case strings.HasSuffix(r.URL.Path, e.Namespace+"/events"): // one that comes late would end the wait
			fmt.Fprint(w, `{"kind": "EventList"}`)
		case strings.HasSuffix(r.URL.Path, e.Namespace+"/secrets"):
			secretLists.Add(1)
			apiserver.ServeHTTP(w, r)
		case !strings.HasSuffix(r.URL.Path, "/log"):
			apiserver.ServeHTTP(w, r)
		case looks.Add(1) >= 3:
			fmt.Fprintln(w, "2026-03-02T09:00:00Z at last")
		}
	})

	f.AwaitLogs(t.Context(), e.ID, query, time.Millisecond)
	if looks.Load() != 3 || secretLists.Load() != 1 {
		t.Errorf("it read the log %d times and the Secrets %d times, want 3 and 1", looks.Load(), secretLists.Load())
	}
}

func TestAFollowerThatLeavesIsNoFailure(t *testing.T) {
	f := newFixture(t, blueprint.Blueprint{})
	e, query := f.silent()
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	var namespaceReads atomic.Int32
	f.tap.Inject(func(w http.ResponseWriter, r *http.Request, apiserver http.Handler) {
		if strings.HasSuffix(r.URL.Path, e.Namespace) && namespaceReads.Add(1) == 2 { // the wait has begun
			leave()
		}
		if !strings.HasSuffix(r.URL.Path, "/log") {
			apiserver.ServeHTTP(w, r)
		}
	})

	routes := status.New(f.Manager, true).Routes
	route := routes[slices.IndexFunc(routes, func(route functions.Route) bool { return route.Path == status.LogsPath })]
	must.Get(route.Handle(ctx, functions.Request{Params: map[string]string{"id": e.ID}, Query: url.Values{"cursor": {query.Cursor}}}))(t)
}
