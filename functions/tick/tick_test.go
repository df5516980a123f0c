package tick_test

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"testing"

	"github.com/google/go-cmp/cmp"

	"postern.dev/postern/functions"
	"postern.dev/postern/functions/tick"
)

func TestNoChoreStopsAnother(t *testing.T) {
	lastRan := make(chan struct{})
	expired := []functions.Action{{Subject: "shop-1", Action: "expired"}}
	function := tick.New([]functions.Chore{
		{Name: "slow", Run: func(context.Context) ([]functions.Action, error) {
			<-lastRan
			return expired, errors.New("then failed")
		}},
		{Name: "broken", Run: func(context.Context) ([]functions.Action, error) { panic("secret") }},
		{Name: "last", Run: func(context.Context) ([]functions.Action, error) { close(lastRan); return nil, nil }},
	}, slog.New(slog.DiscardHandler))

	response, err := function.Routes[0].Handle(t.Context(), functions.Request{})
	var got tick.Report
	if err = errors.Join(err, json.Unmarshal(response.Body, &got)); err != nil {
		t.Fatal(err)
	}
	want := tick.Report{OK: false, Chores: []tick.ChoreReport{
		{Name: "slow", Actions: expired, Error: "then failed"},
		{Name: "broken", Actions: []functions.Action{}, Error: "it panicked; the log has the stack"},
		{Name: "last", Actions: []functions.Action{}},
	}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
