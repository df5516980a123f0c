// Package apiproxy stands on loopback between a client and a test's apiserver, so that the test can
// count calls, hold or refuse them, or lose their answers. Start at [New] and [Proxy.Inject].
package apiproxy

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"sync"
	"testing"

	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
)

// A Fault handles one call. It may pass it on to the apiserver.
type Fault func(w http.ResponseWriter, r *http.Request, apiserver http.Handler)

// A Proxy passes every call on until it is given a fault.
type Proxy struct {
	// Client reaches the apiserver through the proxy. So does Cluster, which also has a kubeconfig.
	Client  *kubeclient.Client
	Cluster *sandboxtest.Cluster

	server *httptest.Server
	mu     sync.Mutex
	fault  Fault
	calls  []Call
}

// New starts a proxy that calls as upstream does, and stops it after the test.
func New(t testing.TB, upstream *kubeclient.Client) *Proxy {
	t.Helper()
	apiserver := &httputil.ReverseProxy{
		Rewrite: func(*httputil.ProxyRequest) {}, Transport: forwarder{upstream}, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
	}
	p := &Proxy{}
	p.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		call := callOf(r)
		p.mu.Lock()
		p.calls = append(p.calls, call)
		fault := p.fault
		p.mu.Unlock()

		if fault != nil {
			fault(w, r, apiserver)
		} else {
			apiserver.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(func() {
		p.Disconnect()
		p.server.Close()
	})
	p.Cluster = sandboxtest.Connect(t, kubeclient.Config{Server: p.server.URL})
	p.Client = p.Cluster.Client
	return p
}

// Inject has fault handle every new call; nil ends that.
func (p *Proxy) Inject(fault Fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fault = fault
}

// Disconnect breaks the open connections, watches included.
func (p *Proxy) Disconnect() { p.server.CloseClientConnections() }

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
