package functions_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/kubeclient"
)

func TestAnErrorSurvivesTheWire(t *testing.T) {
	for status, sent := range map[int]error{
		400: fmt.Errorf("wrapped: %w", fault.Invalid.Errorf("bad")),
		403: fault.Denied.Wrap(fault.Invalid.Errorf("the outer kind counts")),
		500: errors.New("plain"),
		503: apierrors.NewUnauthorized("the apiserver's 401 is not the caller's"),
		504: fmt.Errorf("late: %w", context.DeadlineExceeded),
	} {
		response := functions.ProblemResponse(fault.WithDetails(sent, fault.Details{"findings": []string{"a"}, "status": "ignored"}))
		got := response.Err()
		var findings []string
		if response.Status != status || got.Error() != sent.Error() || fault.KindOf(got) != fault.KindOf(sent) ||
			!fault.DetailsOf(got).Decode("findings", &findings) || !slices.Equal(findings, []string{"a"}) {
			t.Errorf("%v became %d %s", sent, response.Status, response.Body)
		}
	}
	if kind := fault.KindOf(kubeclient.ErrNoCluster); kind != fault.Unavailable {
		t.Errorf("having no cluster is %s", kind)
	}
}

func TestAProxysPageIsQuotedAsAFailureToRun(t *testing.T) {
	err := functions.Response{Status: http.StatusNotFound, Body: []byte("<p>\n no\x1b</p>")}.Err()
	if want := `the gateway answered 404 Not Found: "<p> no\x1b</p>"`; fault.KindOf(err) != fault.Unavailable || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestDecodeNamesTheCause(t *testing.T) {
	type request struct {
		PR int `json:"pr"`
	}
	for body, want := range map[string]string{
		"":            "it is empty",
		`{"pr":`:      "the JSON is cut short",
		"{\n\n oops}": "line 3: invalid character 'o' looking for beginning of object key string",
		`{"pr":"1"}`:  `"pr" cannot be a JSON string`,
		`{"rp":1}`:    `unknown field "rp"`,
		`[]`:          "it must be a JSON object, not a JSON array",
		`{} {}`:       "there is more after the JSON value",
	} {
		_, err := functions.Decode[request](functions.Request{Body: []byte(body)})
		if fault.KindOf(err) != fault.Invalid || err.Error() != "request body: "+want {
			t.Errorf("%q: got %v, want %s", body, err, want)
		}
	}
	if got, err := functions.Decode[request](functions.Request{Body: []byte("\ufeff{\"pr\":7}\r\n")}); got.PR != 7 || err != nil {
		t.Errorf("got %v and %v", got, err)
	}
}
