package gateway_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"postern.dev/postern/functions"
	"postern.dev/postern/gateway"
)

func accepts(values ...string) gateway.Secrets {
	return func(context.Context) ([]string, error) { return values, nil }
}

// table has one route for each kind of auth, all with the same handler.
func table(handle functions.Handler) functions.Table {
	return functions.Table{{Name: "test", Routes: []functions.Route{
		{Method: http.MethodPost, Path: "/api/{id}", Auth: functions.APIToken, Handle: handle},
		{Method: http.MethodPost, Path: "/hook", Auth: functions.Webhook, Handle: handle},
		{Method: http.MethodPost, Path: "/open/{id}", Auth: functions.Open, Handle: handle, MaxBody: 1 << 19},
	}}}
}

func echoParams(_ context.Context, request functions.Request) (functions.Response, error) {
	return functions.JSON(http.StatusOK, request.Params)
}

// post makes a call that arrived at a local address.
func post(g http.Handler, local, path, authorization string, body io.Reader) functions.Response {
	ctx := context.WithValue(context.Background(), http.LocalAddrContextKey, net.Addr(&net.TCPAddr{IP: net.ParseIP(local)}))
	request := httptest.NewRequestWithContext(ctx, http.MethodPost, path, body)
	request.Header.Set("Authorization", authorization)
	return gateway.Record(g, request)
}

func get(g http.Handler, path string) functions.Response {
	return gateway.Record(g, httptest.NewRequest(http.MethodGet, path, nil))
}

func TestWhoMayCall(t *testing.T) {
	const loopback, public = "127.0.0.1", "192.0.2.1"
	guarded := gateway.Options{APIToken: accepts("new", "old"), WebhookSecret: accepts("s3cret")}
	unreadable := gateway.Options{APIToken: func(context.Context) ([]string, error) { return nil, errors.New("private cause") }}
	for name, c := range map[string]struct {
		options                    gateway.Options
		local, path, authorization string
		status                     int
		says                       string
	}{
		"the token":                     {guarded, public, "/api/a", "Bearer new", 200, `{"id":"a"}`},
		"the token being rotated out":   {guarded, public, "/api/a%2Fb%25", "bearer old", 200, `{"id":"a/b%"}`},
		"a wrong token":                 {guarded, loopback, "/api/a", "Bearer ne", 401, "the API token is wrong"},
		"no token":                      {guarded, loopback, "/api/a", "", 401, "the API token is missing"},
		"no token configured":           {gateway.Options{}, loopback, "/api/a", "Bearer ", 401, "has no API token"},
		"a token that cannot be read":   {unreadable, loopback, "/api/a", "Bearer x", 503, "its log says why"},
		"the secret":                    {guarded, public, "/hook/s3cret", "", 200, "{}"},
		"the token for the secret":      {guarded, loopback, "/hook/new", "Bearer new", 401, "the webhook secret is wrong"},
		"loopback with a secret set":    {guarded, loopback, "/hook", "", 401, "the webhook secret is missing"},
		"loopback with a client CA set": {gateway.Options{ClientCertificates: true}, loopback, "/hook", "", 401, "need a client certificate"},
		"loopback with neither":         {gateway.Options{}, loopback, "/hook", "", 200, "null"},
		"elsewhere with neither":        {gateway.Options{}, public, "/hook", "", 401, "loopback only"},
		"an open route":                 {gateway.Options{}, public, "/open/100%25", "", 200, `{"id":"100%"}`},
		"past the last parameter":       {guarded, public, "/open/a/b", "", 404, "no such route"},
		"another method":                {guarded, public, "/healthz", "", 405, "this route takes"},
	} {
		c.options.Table = table(echoParams)
		got := post(gateway.New(c.options), c.local, c.path, c.authorization, nil)
		if got.Status != c.status || !strings.Contains(string(got.Body), c.says) {
			t.Errorf("%s: got %d %s, want %d %s", name, got.Status, got.Body, c.status, c.says)
		}
		if isProblem := got.Header.Get("Content-Type") == functions.ProblemContentType; isProblem != (c.status != http.StatusOK) {
			t.Errorf("%s: the content type is %s", name, got.Header.Get("Content-Type"))
		}
	}
}

func TestAPathNeverReachesALogAMetricOrAnError(t *testing.T) {
	var seen bytes.Buffer
	g := gateway.New(gateway.Options{
		Table:         table(func(context.Context, functions.Request) (functions.Response, error) { panic("broken") }),
		WebhookSecret: accepts("s3cret"),
		Log:           slog.New(slog.NewTextHandler(&seen, &slog.HandlerOptions{Level: slog.LevelDebug})),
	})
	for _, path := range []string{"/hook/s3cret", "/hook/s3cret2", "/hooks/s3cret"} {
		seen.Write(post(g, "", path, "", nil).Body)
	}
	seen.Write(get(g, "/metrics").Body)
	for text, want := range map[string]bool{
		"s3cret": false, "the function panicked": true, "postern_http_panics_total 1": true, "postern_http_rejected_callers_total 1": true,
		`postern_http_requests_total{code="500",function="test",method="POST",route="/hook"} 1`: true,
	} {
		if strings.Contains(seen.String(), text) != want {
			t.Errorf("holding %q is not %t in:\n%s", text, want, &seen)
		}
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestBodiesAreBounded(t *testing.T) {
	g := gateway.New(gateway.Options{Table: table(echoParams)})
	for name, c := range map[string]struct {
		body   io.Reader
		status int
	}{
		"at the limit": {bytes.NewReader(make([]byte, 1<<19)), 200},
		"one over":     {bytes.NewReader(make([]byte, 1<<19+1)), 413},
		"endless":      {endless{}, 413},
	} {
		got := post(g, "", "/open/a", "", c.body)
		if got.Status != c.status || c.status == 413 && !bytes.Contains(got.Body, []byte("limit of 0.5 MiB")) {
			t.Errorf("%s: got %d %s", name, got.Status, got.Body)
		}
	}
}

func TestDeadlines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handle := func(ctx context.Context, _ functions.Request) (functions.Response, error) {
			<-ctx.Done()
			return functions.Response{}, ctx.Err()
		}
		g := gateway.New(gateway.Options{Timeout: 20 * time.Second, Table: table(handle)})
		for path, want := range map[string]time.Duration{
			"/hook?timeout=10s": 9 * time.Second, "/hook?timeout=1s": 750 * time.Millisecond, "/hook?timeout=1h": 29 * time.Second,
			"/hook?timeout=soon": 20 * time.Second, "/open/a?timeout=1s": 20 * time.Second,
		} {
			started := time.Now()
			if got := post(g, "::1", path, "", nil); got.Status != http.StatusGatewayTimeout || time.Since(started) != want {
				t.Errorf("%s: got %d after %s, want 504 after %s", path, got.Status, time.Since(started), want)
			}
		}
	})
}

func TestAFullLaneShedsAndStarvesNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handle := func(_ context.Context, request functions.Request) (functions.Response, error) {
			if request.Params["id"] == "slow" {
				time.Sleep(20 * time.Second)
			}
			return functions.Response{}, nil
		}
		g := gateway.New(gateway.Options{MaxCalls: 1, APIToken: accepts("t"), Table: table(handle)})
		answers := make(chan functions.Response)
		for range 10 {
			go func() { answers <- post(g, "", "/api/slow", "Bearer t", nil) }()
		}
		synctest.Wait()
		started := time.Now()
		if got := post(g, "::1", "/hook", "", nil); got.Status != http.StatusOK || time.Since(started) > 0 {
			t.Errorf("admission got %d after %s", got.Status, time.Since(started))
		}
		outcomes := map[string]int{}
		for range 10 {
			answer := <-answers
			outcomes[http.StatusText(answer.Status)+" "+answer.Header.Get("Retry-After")+" "+time.Since(started).String()]++
		}
		if want := map[string]int{"Too Many Requests 1 0s": 5, "Too Many Requests 1 6.25s": 4, "OK  20s": 1}; !maps.Equal(outcomes, want) {
			t.Errorf("got %v, want %v", outcomes, want)
		}
	})
}

func TestACheckFailsTheProbesOfItsSeverity(t *testing.T) {
	statuses := map[gateway.Severity][]int{gateway.Advisory: {200, 200}, gateway.Readiness: {200, 503}, gateway.Liveness: {503, 503}}
	stale := func(context.Context) error { return errors.New("stale") }
	for severity, want := range statuses {
		g := gateway.New(gateway.Options{Checks: []gateway.Check{{Name: "bundle", Severity: severity, Run: stale}}})
		live, ready := get(g, "/healthz"), get(g, "/readyz")
		if !slices.Equal([]int{live.Status, ready.Status}, want) || !bytes.Contains(live.Body, []byte(`"bundle":"stale"`)) {
			t.Errorf("severity %d: got %d %s and %d, want %v", severity, live.Status, live.Body, ready.Status, want)
		}
	}
}

func TestOpenAPIListsExactlyWhatIsServed(t *testing.T) {
	g := gateway.New(gateway.Options{Table: table(echoParams), HideMetrics: true})
	var document struct{ Paths map[string]json.RawMessage }
	if err := json.Unmarshal(get(g, "/openapi.json").Body, &document); err != nil {
		t.Fatal(err)
	}
	want := []string{"/api/{id}", "/healthz", "/hook", "/hook/{webhookSecret}", "/open/{id}", "/openapi.json", "/readyz"}
	if got := slices.Sorted(maps.Keys(document.Paths)); !slices.Equal(got, want) || get(g, "/metrics").Status != http.StatusNotFound {
		t.Errorf("got %v, want %v and no /metrics", got, want)
	}
}
