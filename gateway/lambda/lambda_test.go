package lambda_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"postern.dev/postern/gateway/lambda"
)

var handler = lambda.Handler{
	Scheduled: func(context.Context) ([]byte, error) { return []byte(`{"ticked":true}`), nil },
	HTTP: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch r.URL.Path {
		case "/binary":
			fmt.Fprint(w, "\xff")
		case "/large":
			fmt.Fprint(w, strings.Repeat("x", 2<<20))
		default:
			w.Header().Set("Set-Cookie", "s=1")
			w.WriteHeader(http.StatusAccepted)
			fmt.Fprintln(w, r.Method, r.URL.Path, r.URL.Query()["q"], r.Header.Get("Cookie"), string(body))
		}
	}),
}

type reply struct {
	StatusCode        int
	StatusDescription string
	Headers           map[string]string
	MultiValueHeaders map[string][]string
	Cookies           []string
	Body              string
	IsBase64Encoded   bool
	Ticked            bool
}

func invoke(t *testing.T, event string) (got reply) {
	t.Helper()
	answer, err := handler.Invoke(t.Context(), []byte(event))
	if err != nil || json.Unmarshal(answer, &got) != nil {
		t.Fatalf("got %s and %v", answer, err)
	}
	return got
}

func TestEachFormatGivesTheSameRequestAndIsAnsweredInKind(t *testing.T) {
	const seen = "POST /a b [1&2] c=1; d=2 hi\n"
	single, multiple := map[string]string{"Set-Cookie": "s=1"}, map[string][]string{"Set-Cookie": {"s=1"}}
	for name, c := range map[string]struct {
		event string
		want  reply
	}{
		"Function URL": {
			`{"version":"2.0","rawPath":"/a%20b","rawQueryString":"q=1%262","cookies":["c=1","d=2"],` +
				`"body":"aGk=","isBase64Encoded":true,"requestContext":{"stage":"$default","http":{"method":"POST"}}}`,
			reply{StatusCode: 202, Headers: map[string]string{}, Cookies: []string{"s=1"}, Body: seen},
		},
		"HTTP API with a stage": {
			`{"version":"2.0","rawPath":"/prod/a%20b","rawQueryString":"q=1%262","cookies":["c=1","d=2"],` +
				`"body":"hi","requestContext":{"stage":"prod","http":{"method":"POST"}}}`,
			reply{StatusCode: 202, Headers: map[string]string{}, Cookies: []string{"s=1"}, Body: seen},
		},
		"REST API": {
			`{"httpMethod":"POST","path":"/a%20b","queryStringParameters":{"q":"1&2"},"multiValueQueryStringParameters":{"q":["1&2"]},` +
				`"multiValueHeaders":{"cookie":["c=1; d=2"]},"body":"hi"}`,
			reply{StatusCode: 202, MultiValueHeaders: multiple, Body: seen},
		},
		"ALB": {
			`{"httpMethod":"POST","path":"/a%20b","queryStringParameters":{"q":"1%262"},` +
				`"headers":{"cookie":"c=1; d=2"},"body":"aGk=","isBase64Encoded":true,"requestContext":{"elb":{}}}`,
			reply{StatusCode: 202, StatusDescription: "202 Accepted", Headers: single, Body: seen},
		},
		"ALB with multi-value headers": {
			`{"httpMethod":"POST","path":"/a%20b","multiValueQueryStringParameters":{"q":["1%262"]},` +
				`"multiValueHeaders":{"cookie":["c=1; d=2"]},"body":"hi","requestContext":{"elb":{}}}`,
			reply{StatusCode: 202, StatusDescription: "202 Accepted", MultiValueHeaders: multiple, Body: seen},
		},
		"a binary answer": {
			`{"httpMethod":"GET","path":"/binary"}`,
			reply{StatusCode: 200, MultiValueHeaders: map[string][]string{}, Body: "/w==", IsBase64Encoded: true},
		},
		"a schedule": {`{"version":"0","source":"aws.scheduler","detail-type":"Scheduled Event"}`, reply{Ticked: true}},
	} {
		if diff := cmp.Diff(c.want, invoke(t, c.event)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestWhatCannotBeCarriedIsRefusedByName(t *testing.T) {
	for event, want := range map[string]string{
		`{"httpMethod":"GET","path":"/large","requestContext":{"elb":{}}}`:   "this way into Lambda carries 1048576",
		`{"httpMethod":"POST","path":"/","body":"*","isBase64Encoded":true}`: "marked as base64",
		`{"httpMethod":"GET","path":"/%zz"}`:                                 "the path is not valid",
	} {
		if got := invoke(t, event); got.StatusCode < 400 || !strings.Contains(got.Body, want) {
			t.Errorf("%s: got %d %.200s, want %s", event, got.StatusCode, got.Body, want)
		}
	}
	_, err := handler.Invoke(t.Context(), []byte(`{"Records":[]}`))
	if err == nil || !strings.Contains(err.Error(), "is not from a Function URL") {
		t.Errorf("a queue's event gave %v", err)
	}
}

func FuzzInvoke(f *testing.F) {
	for _, seed := range []string{
		`null`, `{"version":"2.0","requestContext":{"http":{}}}`, `{"requestContext":{"elb":{}},"path":"*"}`,
		`{"httpMethod":"GET","headers":[]}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, event []byte) {
		if answer, err := handler.Invoke(t.Context(), event); err == nil && !json.Valid(answer) {
			t.Errorf("answered %q", answer)
		}
	})
}
