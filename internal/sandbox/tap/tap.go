// Package tap stands between a client and a sandbox's apiserver, on loopback,
// so that a test can count the calls, and hold or refuse one at a chosen step.
package tap

import (
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/sandbox"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
)

// A Call is one request to the apiserver. Watches are not supported.
type Call struct {
	Method, Path string
	// Name is that of the object in the request's body, if it has one.
	Name string
	// DryRun is true of a write that stores nothing.
	DryRun bool
}

// Writes reports whether the call can change the cluster.
func (c Call) Writes() bool { return c.Method != http.MethodGet && !c.DryRun }

func (c Call) String() string { return c.Method + " " + c.Path }

// A Hook decides what becomes of a call. deliver passes it on, even if its
// sender has died meanwhile, and gives the apiserver's status. A hook that
// returns false, or never delivers, has the call answered with 502.
type Hook func(call Call, deliver func() int) (answer bool)

// A Tap forwards calls with the identity of the cluster that it was made for.
type Tap struct {
	// Cluster is the sandbox as seen through the tap.
	Cluster *sandboxtest.Cluster

	upstream *kubeclient.Client
	mu       sync.Mutex
	hook     Hook
	throttle func(Call) bool
	calls    []Call
}

// New starts a tap, which stops after the test.
func New(t testing.TB, cluster *sandboxtest.Cluster) *Tap {
	t.Helper()
	tap := &Tap{upstream: cluster.Client}
	server := httptest.NewServer(http.HandlerFunc(tap.serve))
	t.Cleanup(server.Close)
	config := kubeclient.Config{Server: server.URL}
	client, err := kubeclient.New(config)
	if err != nil {
		t.Fatal(err)
	}
	tap.Cluster = &sandboxtest.Cluster{Client: client, Config: config, Kubeconfig: filepath.Join(t.TempDir(), "kubeconfig")}
	if err := sandbox.WriteKubeconfig(tap.Cluster.Kubeconfig, config); err != nil {
		t.Fatal(err)
	}
	return tap
}

// SetHook has hook see every later call, possibly several at once. Nil lets them all pass.
func (t *Tap) SetHook(hook Hook) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.hook = hook
}

// Throttle answers the chosen calls with 429 and Retry-After: 0, ahead of any hook. Nil chooses none.
func (t *Tap) Throttle(chosen func(Call) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.throttle = chosen
}

// Take gives the calls that have arrived since it was last called.
func (t *Tap) Take() []Call {
	t.mu.Lock()
	defer t.mu.Unlock()
	calls := t.calls
	t.calls = nil
	return calls
}

// TakeWrites is Take without the reads.
func (t *Tap) TakeWrites() []Call {
	return slices.DeleteFunc(t.Take(), func(call Call) bool { return !call.Writes() })
}

func (t *Tap) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	var object metav1.PartialObjectMetadata
	_ = json.Unmarshal(body, &object) // not every body is an object
	call := Call{Method: r.Method, Path: r.URL.Path, Name: object.Name, DryRun: r.URL.Query().Has("dryRun")}
	t.mu.Lock()
	hook, throttle := t.hook, t.throttle
	t.calls = append(t.calls, call)
	t.mu.Unlock()
	if throttle != nil && throttle(call) {
		w.Header().Set("Retry-After", "0")
		http.Error(w, "the tap is throttling this call", http.StatusTooManyRequests)
		return
	}

	answer := httptest.NewRecorder()
	answer.Code = 0
	deliver := func() int {
		t.forward(answer, r, body)
		return answer.Code
	}
	if hook == nil {
		deliver()
	} else if !hook(call, deliver) {
		answer.Code = 0
	}
	if answer.Code == 0 {
		http.Error(w, "the tap has cut this call off", http.StatusBadGateway)
		return
	}
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = w.Write(answer.Body.Bytes()) // the sender may have been killed
}

func (t *Tap) forward(w http.ResponseWriter, r *http.Request, body []byte) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), time.Minute)
	defer cancel()
	header := http.Header{"Accept": r.Header["Accept"], "Content-Type": r.Header["Content-Type"], "User-Agent": r.Header["User-Agent"]}
	response, err := t.upstream.Do(ctx, kubeclient.Request{Method: r.Method, Path: r.URL.EscapedPath(), Query: r.URL.Query(), Header: header, Body: body})
	if err != nil {
		return
	}
	defer response.Body.Close()
	w.Header().Set("Content-Type", response.Header.Get("Content-Type"))
	w.WriteHeader(response.StatusCode)
	_, _ = io.Copy(w, response.Body) // a short body is the client's to notice
}
