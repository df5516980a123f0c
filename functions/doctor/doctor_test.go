package doctor_test

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"

	"postern.dev/postern/functions"
	"postern.dev/postern/functions/doctor"
)

func TestNoCheckCanKeepAnotherFromTheReport(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		function := doctor.New([]doctor.Check{
			{Name: "hangs", Run: func(ctx context.Context) (string, error) { <-ctx.Done(); return "", ctx.Err() }},
			{Name: "panics", Run: func(context.Context) (string, error) { panic("broken") }},
			{Name: "fails", Run: func(context.Context) (string, error) { return "unused", errors.New("the cause") }},
			{Name: "works", Run: func(context.Context) (string, error) { return "fine", nil }},
		}, slog.New(slog.DiscardHandler))

		response, err := functions.Table{function}.Call(t.Context(), http.MethodGet, doctor.Path, functions.Request{})
		var got doctor.Report
		if err := errors.Join(err, json.Unmarshal(response.Body, &got)); err != nil {
			t.Fatal(err)
		}
		want := []doctor.Result{
			{Name: "hangs", Detail: "context deadline exceeded"},
			{Name: "panics", Detail: "it panicked; the log has the stack"},
			{Name: "fails", Detail: "the cause"},
			{Name: "works", OK: true, Detail: "fine"},
		}
		if got.OK || !slices.Equal(got.Checks, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})
}
