// Package apiproxy stands on loopback between a client and a test's apiserver,
// so that the test can make calls slow, refuse them or lose their answers. It is
// not part of Postern's Go API.
package apiproxy

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"sync/atomic"
	"testing"

	"postern.dev/postern/kubeclient"
)

// A Fault handles one call. It may pass it on to the apiserver.
type Fault func(w http.ResponseWriter, r *http.Request, apiserver http.Handler)

// A Proxy passes every call on until it is given a fault.
type Proxy struct {
	// Client reaches the apiserver through the proxy.
	Client *kubeclient.Client

	server *httptest.Server
	fault  atomic.Pointer[Fault]
	calls  atomic.Int64
}

// New starts a proxy that calls as upstream does, and stops it after the test.
func New(t testing.TB, upstream *kubeclient.Client) *Proxy {
	t.Helper()
	apiserver := &httputil.ReverseProxy{
		Rewrite: func(*httputil.ProxyRequest) {}, Transport: forwarder{upstream}, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
	}
	p := &Proxy{}
	p.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.calls.Add(1)
		if fault := p.fault.Load(); fault != nil && *fault != nil {
			(*fault)(w, r, apiserver)
		} else {
			apiserver.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(func() {
		p.Disconnect()
		p.server.Close()
	})
	var err error
	if p.Client, err = kubeclient.New(kubeclient.Config{Server: p.server.URL}); err != nil {
		t.Fatal(err)
	}
	return p
}

// Inject has fault handle every new call; nil ends that.
func (p *Proxy) Inject(fault Fault) { p.fault.Store(&fault) }

// Disconnect breaks the open connections, watches included.
func (p *Proxy) Disconnect() { p.server.CloseClientConnections() }

// Calls counts the calls so far.
func (p *Proxy) Calls() int64 { return p.calls.Load() }

// Drop is the fault that closes the connection before the apiserver sees the call.
func Drop(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }

// DropAnswer is the fault that closes the connection after the apiserver has acted.
func DropAnswer(_ http.ResponseWriter, r *http.Request, apiserver http.Handler) {
	apiserver.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

// Throttle is the fault that answers 429, and lets the client try again at once.
func Throttle(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
	w.Header().Set("Retry-After", "0")
	w.WriteHeader(http.StatusTooManyRequests)
}

type forwarder struct{ upstream *kubeclient.Client }

func (f forwarder) RoundTrip(r *http.Request) (*http.Response, error) {
	request := kubeclient.Request{Method: r.Method, Path: r.URL.EscapedPath(), Query: r.URL.Query(), Header: r.Header, Once: true}
	if r.Body != nil {
		var err error
		if request.Body, err = io.ReadAll(r.Body); err != nil {
			return nil, err
		}
	}
	return f.upstream.Do(r.Context(), request)
}
