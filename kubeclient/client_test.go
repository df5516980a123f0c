package kubeclient_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/kubeclient"
)

const anObject = `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a"},"big":8611686018427387904}`

// scripted gives a client of a server that a real apiserver cannot be made to imitate. The handler gets the call's number, from 1.
func scripted(
	t *testing.T, config kubeclient.Config, handle func(call int32, w http.ResponseWriter, r *http.Request),
) (*kubeclient.Client, *atomic.Int32) {
	t.Helper()
	calls := new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(calls.Add(1), w, r) }))
	t.Cleanup(server.Close)
	config.Server = server.URL
	return ok(kubeclient.New(config))(t), calls
}

func rawMaps(client *kubeclient.Client) kubeclient.Collection[*unstructured.Unstructured] {
	return kubeclient.For[*unstructured.Unstructured](client, kubeclient.ConfigMaps).In("default")
}

func TestWhatIsTriedAgain(t *testing.T) {
	const hangUp = 0
	for name, c := range map[string]struct {
		write      bool
		status     int
		retryAfter string
		wantCalls  int32
	}{
		"a throttled write":                 {true, 429, "0", 2},
		"a write to a server not yet ready": {true, 503, "0", 2},
		"a write that timed out":            {true, 504, "0", 1},
		"a write that lost its connection":  {true, hangUp, "", 1},
		"a read that timed out":             {false, 504, "0", 2},
		"a read that lost its connection":   {false, hangUp, "", 2},
		"a 500 that does not ask for it":    {false, 500, "", 1},
		"a pause beyond the deadline":       {false, 429, "3600", 1},
		"a 401 with the same token":         {false, 401, "", 1},
		"a redirect":                        {false, 302, "", 1},
	} {
		t.Run(name, func(t *testing.T) {
			client, calls := scripted(t, kubeclient.Config{Token: "t"}, func(call int32, w http.ResponseWriter, _ *http.Request) {
				switch {
				case call > 1:
					fmt.Fprint(w, anObject)
				case c.status == hangUp:
					panic(http.ErrAbortHandler)
				default:
					w.Header().Set("Retry-After", c.retryAfter)
					w.Header().Set("Location", "/elsewhere")
					w.WriteHeader(c.status)
				}
			})
			var err error
			if c.write {
				_, err = rawMaps(client).Create(t.Context(), &unstructured.Unstructured{})
			} else {
				_, err = rawMaps(client).Get(t.Context(), "a")
			}
			if calls.Load() != c.wantCalls || (err == nil) != (c.wantCalls == 2) {
				t.Errorf("%d calls and error %v, want %d calls", calls.Load(), err, c.wantCalls)
			}
			if lost := c.status == hangUp && err != nil; kubeclient.IsUnreachable(err) != lost {
				t.Errorf("IsUnreachable(%v) is not %t", err, lost)
			}
		})
	}
}

func TestAStrangersAnswerIsNeverMistakenForTheApiservers(t *testing.T) {
	var status atomic.Int32
	client, _ := scripted(t, kubeclient.Config{}, func(_ int32, w http.ResponseWriter, _ *http.Request) {
		if status.Load() == http.StatusOK {
			fmt.Fprint(w, `{}`)
			return
		}
		http.Error(w, "<h1>Blocked</h1>\n", http.StatusForbidden)
	})
	_, err := rawMaps(client).Get(t.Context(), "a")
	if want := `the apiserver answered 403 Forbidden: "<h1>Blocked</h1>"`; !apierrors.IsForbidden(err) || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
	status.Store(http.StatusOK)
	if items, err := rawMaps(client).Collect(t.Context(), kubeclient.ListOptions{}); err == nil {
		t.Errorf("an empty JSON object passed for the list %v", items)
	}
}

func TestNamesCannotLeaveTheirPath(t *testing.T) {
	client, calls := scripted(t, kubeclient.Config{}, func(_ int32, w http.ResponseWriter, r *http.Request) {
		if want := "/api/v1/namespaces/default/configmaps/a%3Fb%23c"; r.RequestURI != want {
			t.Errorf("asked for %s, want %s", r.RequestURI, want)
		}
		fmt.Fprint(w, anObject)
	})
	for _, name := range []string{"", ".", "..", "a/b", "a%2Fb"} {
		_, inNamespace := rawMaps(client).In(name).Get(t.Context(), "a")
		if rawMaps(client).Delete(t.Context(), name, kubeclient.DeleteOptions{}) == nil || inNamespace == nil || calls.Load() > 0 {
			t.Errorf("%q was sent", name)
		}
	}
	if big := ok(rawMaps(client).Get(t.Context(), "a?b#c"))(t).Object["big"]; big != int64(8611686018427387904) {
		t.Errorf("the number became %v", big)
	}
}

func TestACallEndsAtItsTimeout(t *testing.T) {
	client, _ := scripted(t, kubeclient.Config{Timeout: 20 * time.Millisecond}, func(_ int32, _ http.ResponseWriter, r *http.Request) {
		<-r.Context().Done()
	})
	_, err := rawMaps(client).Get(t.Context(), "a")
	if !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), client.Server()) {
		t.Errorf("got %v, want a deadline that names the server", err)
	}
}

func TestASnapshotStartsAgainWhenItsTokenExpires(t *testing.T) {
	client, _ := scripted(t, kubeclient.Config{}, func(call int32, w http.ResponseWriter, r *http.Request) {
		switch {
		case call == 1:
			fmt.Fprint(w, `{"kind":"ConfigMapList","metadata":{"continue":"old"},"items":[{"metadata":{"name":"gone"}}]}`)
		case r.FormValue("continue") != "":
			http.Error(w, `{"kind":"Status","code":410,"reason":"Expired","metadata":{"continue":"inconsistent"}}`, http.StatusGone)
		default:
			fmt.Fprint(w, `{"kind":"ConfigMapList","metadata":{"resourceVersion":"9"},"items":[{"metadata":{"name":"new"}}]}`)
		}
	})
	whole := ok(rawMaps(client).Snapshot(t.Context(), kubeclient.ListOptions{}))(t)
	if len(whole.Items) != 1 || whole.Items[0].GetName() != "new" || whole.ResourceVersion != "9" {
		t.Errorf("got %+v", whole)
	}
}

func TestHowAWatchEnds(t *testing.T) {
	for name, c := range map[string]struct {
		stream string
		idle   time.Duration
		is     func(error) bool
	}{
		"a 410 inside a 200": {`{"type":"ERROR","object":{"kind":"Status","code":410,"reason":"Expired"}}`, 0, apierrors.IsResourceExpired},
		"silence":            {"", 20 * time.Millisecond, func(err error) bool { return errors.Is(err, kubeclient.ErrWatchIdle) }},
		"half an event":      {`{"type":"ADD`, 0, kubeclient.IsUnreachable},
		"a clean end":        {"\n", 0, func(err error) bool { return err == nil }},
	} {
		client, _ := scripted(t, kubeclient.Config{}, func(_ int32, w http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(w, c.stream)
			if c.stream == "" {
				<-r.Context().Done()
			}
		})
		var last error
		for _, err := range rawMaps(client).Watch(t.Context(), kubeclient.WatchOptions{IdleTimeout: c.idle}) {
			last = err
		}
		if !c.is(last) {
			t.Errorf("%s: ended with %v", name, last)
		}
	}
}

func TestDiscoverySurvivesAGroupThatIsDown(t *testing.T) {
	const pods = `{"resources":[{"name":"pods","kind":"Pod","namespaced":true},{"name":"pods/log","kind":"Pod"}]}`
	for name, answers := range map[string]map[string]string{
		"legacy": {"/api": `{"versions":["v1"]}`, "/api/v1": pods, "/apis": `{"groups":[{"name":"down.io","versions":[{"version":"v1"}]}]}`},
		"aggregated": {
			"/api": `{"items":[{"versions":[{"version":"v1","resources":[{"resource":"pods","scope":"Namespaced",` +
				`"responseKind":{"kind":"Pod"}}]}]}]}`,
			"/apis": `{"items":[{"metadata":{"name":"down.io"},"versions":[{"version":"v1","freshness":"Stale"}]}]}`,
		},
	} {
		client, _ := scripted(t, kubeclient.Config{}, func(_ int32, w http.ResponseWriter, r *http.Request) {
			if answers[r.URL.Path] == "" {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
			fmt.Fprint(w, answers[r.URL.Path])
		})
		found, down := ok(client.Discover(t.Context()))(t), schema.GroupVersion{Group: "down.io", Version: "v1"}
		if len(found.Resources) != 1 || found.Resources[0].Resource != kubeclient.Pods ||
			!slices.Equal(found.Unavailable, []schema.GroupVersion{down}) {
			t.Errorf("%s: got %+v", name, found)
		}
		if _, err := client.Resolve(t.Context(), down.WithKind("Thing")); err == nil || kubeclient.IsUnknownKind(err) {
			t.Errorf("%s: an outage gave %v", name, err)
		}
	}
}

type mapCache map[string][]byte

func (m mapCache) Get(_ context.Context, key string) ([]byte, bool)                 { return m[key], m[key] != nil }
func (m mapCache) Set(_ context.Context, key string, value []byte, _ time.Duration) { m[key] = value }

func TestResolveSharesWhatItFindsButNeverAMiss(t *testing.T) {
	config := kubeclient.Config{DiscoveryCache: mapCache{}}
	first, calls := scripted(t, config, func(call int32, w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"resources":[{"name":"as","kind":"A"},{"name":"bs","kind":"B%d"}]}`, call)
	})
	config.Server = first.Server()
	second, version := ok(kubeclient.New(config))(t), schema.GroupVersion{Group: "example.com", Version: "v1"}

	ok(first.Resolve(t.Context(), version.WithKind("A")))(t)
	ok(second.Resolve(t.Context(), version.WithKind("A")))(t)
	if calls.Load() != 1 {
		t.Errorf("%d calls for one group version", calls.Load())
	}
	if late := ok(second.Resolve(t.Context(), version.WithKind("B2")))(t); late.Plural != "bs" {
		t.Errorf("the new kind resolved to %v", late)
	}
}
