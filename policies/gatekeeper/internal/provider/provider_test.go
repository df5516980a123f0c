package provider

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/policies"
)

func serve(t *testing.T, ttl time.Duration, handler http.HandlerFunc) Providers {
	server := httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	spec := Spec{URL: server.URL + "/?token=hunter2", Timeout: 60, CABundle: base64.StdEncoding.EncodeToString(authority)}
	return Providers{"p": must.Get(New("p", spec, policies.ExternalData{CacheTTL: ttl}))(t)}
}

func TestABadAnswerIsASystemErrorThatHidesTheURL(t *testing.T) {
	for want, handler := range map[string]http.HandlerFunc{
		"status 404 and no ProviderResponse": http.NotFound,
		"status 307 and no ProviderResponse": http.RedirectHandler("/elsewhere", http.StatusTemporaryRedirect).ServeHTTP,
		"larger than 8 MiB":                  func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 9<<20)) },
		"ask provider p: ":                   func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		got := serve(t, 0, handler).ExternalData(t.Context(), "p", []string{"a"})
		if got.StatusCode != http.StatusInternalServerError || !strings.Contains(got.SystemError, want) {
			t.Errorf("got %+v, want %q", got, want)
		}
		if strings.Contains(got.SystemError, "hunter2") {
			t.Errorf("%q shows the token", got.SystemError)
		}
	}
}

func TestAnAnswerIsReusedOnlyWhileItIsFreshAndWhole(t *testing.T) {
	for _, test := range []struct {
		ttl         time.Duration
		systemError string
		want        int32
	}{{time.Hour, "", 1}, {0, "", 2}, {time.Nanosecond, "", 2}, {time.Hour, "partly down", 2}} {
		var calls atomic.Int32
		providers := serve(t, test.ttl, func(w http.ResponseWriter, _ *http.Request) {
			calls.Add(1)
			fmt.Fprintf(w, `{"response": {"items": [{"key": "a", "value": 1}], "systemError": %q}}`, test.systemError)
		})
		for range 2 {
			if got := providers.ExternalData(t.Context(), "p", []string{"a"}); len(got.Responses) != 1 {
				t.Errorf("%+v: got %+v", test, got)
			}
		}
		if calls.Load() != test.want {
			t.Errorf("%+v: got %d calls", test, calls.Load())
		}
	}
}
