package harness

import (
	"bytes"
	"context"
	"fmt"
	"io"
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
	data, err := encode(event)
	must.Succeed(t, err)
	answer, err := l.invoke(t.Context(), data)
	must.Succeed(t, err)
	return string(answer)
}

func (l *Lambda) invoke(ctx context.Context, event []byte) ([]byte, error) {
	l.calling.Lock()
	defer l.calling.Unlock()
	url := "http://" + loopback.Address(l.port) + "/2015-03-31/functions/function/invocations"
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(event))
	if err != nil {
		return nil, err
	}
	request.Close = true // a kept connection would not survive Restart
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("the emulator answered %s: %s", response.Status, answer)
	}
	return answer, err
}
