package apiproxy

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A Call is one request to the apiserver.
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

// callOf describes a request, and leaves its body to be read again.
func callOf(r *http.Request) Call {
	body, err := io.ReadAll(r.Body)
	if err != nil { // the sender has died
		panic(http.ErrAbortHandler)
	}
	r.Body = io.NopCloser(bytes.NewReader(body))

	var object metav1.PartialObjectMetadata
	_ = json.Unmarshal(body, &object) // not every body is an object
	return Call{Method: r.Method, Path: r.URL.Path, Name: object.Name, DryRun: r.URL.Query().Has("dryRun")}
}

// Calls counts the calls that have arrived and not been taken.
func (p *Proxy) Calls() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.calls)
}

// Take gives the calls that have arrived since it was last called.
func (p *Proxy) Take() []Call {
	p.mu.Lock()
	defer p.mu.Unlock()
	calls := p.calls
	p.calls = nil
	return calls
}

// TakeWrites is Take without the reads.
func (p *Proxy) TakeWrites() []Call {
	return slices.DeleteFunc(p.Take(), func(call Call) bool { return !call.Writes() })
}

// A Hook decides what becomes of a call that is not a watch. deliver passes it on, even if its sender has died meanwhile,
// and gives the apiserver's status. A hook that returns false, or never delivers, has the call answered with 502.
type Hook func(call Call, deliver func() int) (answer bool)

// SetHook injects a fault that lets hook see every later call, possibly several at once.
func (p *Proxy) SetHook(hook Hook) {
	p.Inject(func(w http.ResponseWriter, r *http.Request, apiserver http.Handler) {
		answer := httptest.NewRecorder()
		delivered := false
		deliver := func() int {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), time.Minute)
			defer cancel()
			apiserver.ServeHTTP(answer, r.WithContext(ctx))
			delivered = true
			return answer.Code
		}
		if !hook(callOf(r), deliver) || !delivered {
			http.Error(w, "the proxy has cut this call off", http.StatusBadGateway)
			return
		}
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(answer.Code)
		_, _ = w.Write(answer.Body.Bytes()) // the sender may have been killed
	})
}
