package capabilities_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"postern.dev/postern/capability"
	"postern.dev/postern/internal/sandbox/apiproxy"
	"postern.dev/postern/internal/sandbox/sandboxtest"
)

func (i install) watching(seen *journal, as string) *capability.Capability {
	c := i.capability()
	whenSettings(c).IsCreatedOrUpdated().IsDeleted().Watch(func(_ context.Context, change *configMapChange) error {
		seen.add(as, change.Type, change.Object.Name)
		return nil
	})
	return c
}

func onWatches(fault apiproxy.Fault) apiproxy.Fault {
	return func(w http.ResponseWriter, r *http.Request, apiserver http.Handler) {
		if r.URL.Query().Has("watch") {
			fault(w, r, apiserver)
		} else {
			apiserver.ServeHTTP(w, r)
		}
	}
}

func silence(w http.ResponseWriter, r *http.Request, _ http.Handler) {
	_ = http.NewResponseController(w).Flush()
	<-r.Context().Done()
}

func TestAWatchSurvivesSilenceThen410Then429(t *testing.T) {
	t.Parallel()
	const expired = `{"kind":"Status","apiVersion":"v1","status":"Failure","reason":"Expired","code":410}`
	for name, gone := range map[string]func(http.ResponseWriter){
		"as a status": func(w http.ResponseWriter) { http.Error(w, expired, http.StatusGone) },
		"as an event": func(w http.ResponseWriter) { fmt.Fprintln(w, `{"type":"ERROR","object":`+expired+`}`) },
	} {
		t.Run(name, func(t *testing.T) {
			in := newInstall(t)
			seen, proxy := &journal{t: t}, apiproxy.New(t, in.Client)
			in.create("early")
			proxy.Inject(onWatches(silence))
			r := in.serving(proxy.Client, in.watching(seen, "a"))
			r.log.await("watch reconnected")
			in.delete("early")
			in.create("missed")

			var throttled atomic.Bool
			proxy.Inject(func(w http.ResponseWriter, request *http.Request, apiserver http.Handler) {
				switch {
				case throttled.Load() || !strings.HasSuffix(request.URL.Path, "/configmaps"):
					apiserver.ServeHTTP(w, request)
				case request.URL.Query().Has("watch"):
					gone(w)
				default:
					throttled.Store(true)
					apiproxy.Throttle(w, request, apiserver)
				}
			})
			r.log.await("watch relisted")
			in.patch("missed", `{"data":{"k":"v"}}`)
			seen.expect("a ADDED early", "a DELETED early", "a ADDED missed", "a MODIFIED missed")
			// The states so far are listed, connected, reconnected and relisted.
			count, err := testutil.GatherAndCount(r.metrics, "postern_capability_watch_states_total",
				"postern_capability_watch_last_heard_timestamp_seconds")
			if count < 5 {
				t.Errorf("%d series: %v", count, err)
			}
		})
	}
}

func TestAWatchThatKeepsFailingFailsLiveness(t *testing.T) {
	in := newInstall(t)
	proxy := apiproxy.New(t, in.Client)
	proxy.Inject(onWatches(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(http.StatusForbidden) }))
	r := in.serving(proxy.Client, in.watching(&journal{t: t}, "a"))
	sandboxtest.Eventually(t, func() error {
		if err := r.Live(t.Context()); err == nil || !strings.Contains(err.Error(), "the watch on configmaps has been failing") {
			return errors.Join(errors.New("the watch has not failed liveness"), err)
		}
		return nil
	})
	proxy.Inject(nil)
	sandboxtest.Eventually(t, func() error { return errors.Join(r.Live(t.Context()), r.Fresh(t.Context())) })
}

func TestOneReplicaHoldsTheWatchesAndAnotherTakesOver(t *testing.T) {
	in := newInstall(t)
	seen, proxy := &journal{t: t}, apiproxy.New(t, in.Client)
	a := in.serving(proxy.Client, in.watching(seen, "a"))
	a.log.await("watch connected")
	b := in.serving(in.Client, in.watching(seen, "b"))
	in.create("first")
	seen.expect("a ADDED first")

	// Cut off, a must stop by itself, and b must wait for the lease to run out.
	proxy.Inject(apiproxy.Drop)
	proxy.Disconnect()
	seen.await("b ADDED first")
	a.log.await("lease given up")
	proxy.Inject(nil)
	in.delete("first")
	seen.await("b DELETED first")

	b.stop()
	in.create("second")
	seen.expect("a ADDED first", "b ADDED first", "b DELETED first", "a ADDED second")
}
