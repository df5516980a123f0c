package harness

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"testing"

	"postern.dev/postern/internal/fault/must"
)

// Endpoint is Postern's HTTP API, whether a gateway serves it or Lambda does. It is a value:
// change a copy to vary one call.
type Endpoint struct {
	URL    string
	Client *http.Client
	Token  string      // sent as the bearer token, unless empty
	Header http.Header // sent with every call

	webhookSecret string
}

// Reply is an answer, read to its end.
type Reply struct {
	Status int
	Header http.Header
	Body   string
}

func (r Reply) String() string { return fmt.Sprintf("status %d: %s", r.Status, r.Body) }

// Expect fails the test unless the reply has the status, and each text in its body.
func (r Reply) Expect(t testing.TB, status int, texts ...string) Reply {
	t.Helper()
	if r.Status != status || !containsAll(r.Body, texts) {
		t.Fatalf("want status %d and %q, got %s", status, texts, r)
	}
	return r
}

// Decode reads the body as JSON.
func (r Reply) Decode(t testing.TB, into any) {
	t.Helper()
	if err := json.Unmarshal([]byte(r.Body), into); err != nil {
		t.Fatalf("%v, with %s", err, r)
	}
}

// Call makes a request. A body that is not nil, a string or bytes is sent as JSON.
func (e Endpoint) Call(t testing.TB, method, path string, body any) Reply {
	t.Helper()
	reply, err := e.Try(t, method, path, body)
	must.Succeed(t, err)
	return reply
}

// Try is Call for a request that may get no answer, or that another goroutine makes.
func (e Endpoint) Try(t testing.TB, method, path string, body any) (Reply, error) {
	return e.send(t.Context(), method, path, body)
}

func (e Endpoint) send(ctx context.Context, method, path string, body any) (Reply, error) {
	data, err := encode(body)
	if err != nil {
		return Reply{}, err
	}
	request, err := http.NewRequestWithContext(ctx, method, e.URL+path, bytes.NewReader(data))
	if err != nil {
		return Reply{}, err
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	if e.Token != "" {
		request.Header.Set("Authorization", "Bearer "+e.Token)
	}
	for name, values := range e.Header {
		request.Header[http.CanonicalHeaderKey(name)] = values
	}
	response, err := e.Client.Do(request)
	if err != nil {
		return Reply{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return Reply{Status: response.StatusCode, Header: response.Header, Body: string(text)}, err
}

// WebhookPath returns the path of "mutate" or "validate", with the webhook secret if there is one.
func (e Endpoint) WebhookPath(function string) string {
	if e.webhookSecret == "" {
		return "/v1/" + function
	}
	return "/v1/" + function + "/" + e.webhookSecret
}

func encode(body any) ([]byte, error) {
	switch body := body.(type) {
	case nil:
		return nil, nil
	case string:
		return []byte(body), nil
	case []byte:
		return body, nil
	}
	return json.Marshal(body)
}
