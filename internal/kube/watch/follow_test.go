package watch_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/kube/watch"
	"postern.dev/postern/kubeclient"
)

const (
	silence   = "silence"
	throttled = "throttled"
	gone      = "gone"
	forbidden = "forbidden"
)

// A turn is the call that the follower must make next, and its answer.
type turn struct{ call, answer string }

func object(name, uid string, version int) string {
	return fmt.Sprintf(`{"metadata":{"name":%q,"uid":%q,"resourceVersion":"%d"}}`, name, uid, version)
}

func list(version int, objects ...string) string {
	return fmt.Sprintf(`{"kind":"ConfigMapList","metadata":{"resourceVersion":"%d"},"items":[%s]}`, version, strings.Join(objects, ","))
}

func event(kind, object string) string { return fmt.Sprintf(`{"type":%q,"object":%s}`, kind, object) }

// play serves the turns, and ends the context that it returns at the call after the last.
func play(t *testing.T, turns ...turn) (context.Context, kubeclient.Collection[*corev1.ConfigMap]) {
	ctx, finish := context.WithCancel(t.Context())
	var next atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		i := int(next.Add(1)) - 1
		if i >= len(turns) {
			finish()
			return
		}
		call := "list"
		if r.FormValue("watch") != "" {
			call = "watch " + r.FormValue("resourceVersion")
		}
		if call != turns[i].call {
			t.Errorf("call %d is %q, want %q", i, call, turns[i].call)
		}
		switch answer := turns[i].answer; answer {
		case silence:
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		case throttled:
			w.Header().Set("Retry-After", "0")
			w.WriteHeader(http.StatusTooManyRequests)
		case gone:
			w.WriteHeader(http.StatusGone)
		case forbidden:
			w.WriteHeader(http.StatusForbidden)
		default:
			fmt.Fprint(w, answer)
		}
	}))
	t.Cleanup(server.Close)
	client, err := kubeclient.New(kubeclient.Config{Server: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	return ctx, kubeclient.For[*corev1.ConfigMap](client, kubeclient.ConfigMaps)
}

func TestFollowDeliversWhatItMissed(t *testing.T) {
	t.Parallel()
	ctx, maps := play(t,
		turn{"list", list(4, object("same", "1", 1), object("edited", "2", 2), object("remade", "3", 3))},
		turn{"watch 4", event("ADDED", object("brief", "4", 5)) + event("BOOKMARK", object("", "", 7))},
		turn{"watch 7", silence},
		turn{"watch 7", event("ERROR", `{"kind":"Status","code":410,"reason":"Expired"}`)},
		turn{"list", throttled},
		turn{"list", list(12, object("same", "1", 1), object("edited", "2", 10), object("remade", "5", 11))},
		turn{"watch 12", gone},
		turn{"list", list(14, object("same", "1", 1), object("edited", "2", 10))},
	)
	var got []string
	_ = watch.Follow(ctx, maps, watch.Options{IdleTimeout: 2 * time.Second}, func(change watch.Change[*corev1.ConfigMap]) {
		got = append(got, fmt.Sprint(change.Type, " ", change.Object.Name, " ", change.Initial))
	})
	want := []string{
		"ADDED same true", "ADDED edited true", "ADDED remade true", "ADDED brief false",
		"DELETED brief false", "MODIFIED edited false", "DELETED remade false", "ADDED remade false",
		"DELETED remade false",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestACacheSaysWhenItCannotBeTrusted(t *testing.T) {
	t.Parallel()
	for tolerance, whileFailing := range map[time.Duration]string{0: "not trusted", time.Hour: "2 objects"} {
		t.Run(tolerance.String(), func(t *testing.T) {
			t.Parallel()
			ctx, maps := play(t,
				turn{"list", forbidden},
				turn{"list", list(2, object("b", "1", 1), object("a", "2", 2))},
				turn{"watch 2", forbidden},
				turn{"watch 2", event("DELETED", object("b", "1", 3))},
			)
			cache := watch.NewCache(maps, tolerance)
			var got []string
			cache.Run(ctx, watch.Options{Observe: func(state watch.State, _ error) {
				if cache.Err() != nil {
					got = append(got, fmt.Sprintf("%s: not trusted", state))
					return
				}
				got = append(got, fmt.Sprintf("%s: %d objects", state, len(must.Get(cache.List(ctx, ""))(t))))
			}})

			want := []string{
				"list_failed: not trusted",
				"listed: 2 objects",
				"watch_failed: " + whileFailing,
				"connected: 2 objects",
				"heard: 1 objects",
			}
			if diff := cmp.Diff(want, got[:min(len(got), len(want))]); diff != "" {
				t.Error(diff)
			}
			if _, err := cache.Get(ctx, "", "a"); err != nil {
				t.Errorf("get a: %v", err)
			}
		})
	}
}
