package tick_test

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"postern.dev/postern/functions"
	"postern.dev/postern/functions/tick"
	"postern.dev/postern/internal/state"
)

func TestNoTaskStopsAnother(t *testing.T) {
	lastRan := make(chan struct{})
	expired := []state.Action{{Subject: "shop-1", Action: "expired"}}
	function := tick.New([]tick.Task{
		{Name: "slow", Run: func(context.Context) ([]state.Action, error) {
			<-lastRan
			return expired, errors.New("then failed")
		}},
		{Name: "broken", Run: func(context.Context) ([]state.Action, error) { panic("secret") }},
		{Name: "last", Run: func(context.Context) ([]state.Action, error) { close(lastRan); return nil, nil }},
	}, slog.New(slog.DiscardHandler))

	response, err := function.Routes[0].Handle(t.Context(), functions.Request{})
	var got tick.Report
	if err = errors.Join(err, json.Unmarshal(response.Body, &got)); err != nil {
		t.Fatal(err)
	}
	want := tick.Report{OK: false, Tasks: []tick.TaskReport{
		{Name: "slow", Actions: expired, Error: "then failed"},
		{Name: "broken", Actions: []state.Action{}, Error: "it panicked; the log has the stack"},
		{Name: "last", Actions: []state.Action{}},
	}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAShutdownIsNotLoggedAsAFailure(t *testing.T) {
	stopped, stop := context.WithCancel(t.Context())
	stop()
	late, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()

	for want, ctx := range map[string]context.Context{`INFO msg="tick interrupted"`: stopped, `WARN msg="tick failed"`: late} {
		var log strings.Builder
		task := tick.Task{Name: "waiting", Run: func(ctx context.Context) ([]state.Action, error) { return nil, ctx.Err() }}
		function := tick.New([]tick.Task{task}, slog.New(slog.NewTextHandler(&log, nil)))
		if _, err := function.Routes[0].Handle(ctx, functions.Request{}); err != nil || !strings.Contains(log.String(), want) {
			t.Errorf("got %v and %q, want %s", err, log.String(), want)
		}
	}
}
