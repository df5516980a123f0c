package harness

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"testing"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/child"
	"postern.dev/postern/internal/sandbox/loopback"
	"postern.dev/postern/internal/sandbox/programs"
	"postern.dev/postern/internal/sandbox/sandboxtest"
)

// Lambda is the binary as a bootstrap under AWS's Runtime Interface Emulator. As an
// [Endpoint] it is behind a Function URL.
type Lambda struct {
	Endpoint
	Process *child.Process // the emulator; killing it kills the bootstrap too

	postern Postern
	port    int
	calling sync.Mutex // the emulator takes one call at a time
}

// Lambda starts the emulator, which is killed after the test. The bootstrap is configured only
// by [Postern.With], and has [WebhookSecret] unless it was given another.
func (p Postern) Lambda(t testing.TB) *Lambda {
	t.Helper()
	if _, set := p.env["POSTERN_WEBHOOK_SECRET"]; !set {
		p = p.With("POSTERN_WEBHOOK_SECRET", WebhookSecret)
	}
	l := &Lambda{postern: p, port: sandboxtest.FreePort(t)}
	l.Endpoint = l.Behind(FunctionURL)
	l.Restart(t)
	return l
}

// Restart kills the emulator and the bootstrap, so that the next call is a cold start.
func (l *Lambda) Restart(t testing.TB) {
	t.Helper()
	if l.Process != nil {
		l.Process.Kill()
	}
	emulator := l.postern
	emulator.Binary = sandboxtest.Program(t, programs.LambdaEmulator)
	l.Process = emulator.Start(t, "--runtime-interface-emulator-address", loopback.Address(l.port),
		"--runtime-api-address", loopback.Address(sandboxtest.FreePort(t)), l.postern.Binary)
	await(t, l.Process, loopback.Listening(l.port))
}

// Behind returns the function as it is called through a front door.
func (l *Lambda) Behind(door FrontDoor) Endpoint {
	return l.postern.endpoint("https://lambda.invalid", eventTransport{door: door, invoke: l.invoke})
}

// Invoke sends an event, such as a schedule's, and returns the function's answer.
func (l *Lambda) Invoke(t testing.TB, event any) string {
	t.Helper()
	answer, err := l.invoke(t.Context(), event)
	must.Succeed(t, err)
	return string(answer)
}

func (l *Lambda) invoke(ctx context.Context, event any) ([]byte, error) {
	l.calling.Lock()
	defer l.calling.Unlock()

	transport := &http.Transport{DisableKeepAlives: true} // a kept connection would not survive Restart
	emulator := Endpoint{URL: "http://" + loopback.Address(l.port), Client: &http.Client{Transport: transport}}
	reply, err := emulator.send(ctx, http.MethodPost, "/2015-03-31/functions/function/invocations", event)
	if err == nil && reply.Status != http.StatusOK {
		err = fmt.Errorf("the emulator answered %d %s: %s", reply.Status, http.StatusText(reply.Status), reply.Body)
	}
	return []byte(reply.Body), err
}
