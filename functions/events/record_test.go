package events

import (
	"encoding/json"
	"errors"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// The file has every field of format 1. It must never change: every later Postern has to read it.
func TestARecordOfFormat1LosesNothing(t *testing.T) {
	stored, err := os.ReadFile("testdata/format1-wish.json")
	if err != nil {
		t.Fatal(err)
	}
	var r pullRecord
	if err := json.Unmarshal(stored, &r); err != nil {
		t.Fatal(err)
	}
	var want, got any
	written, err := json.Marshal(r)
	if err := errors.Join(err, json.Unmarshal(stored, &want), json.Unmarshal(written, &got)); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAnUnreadablePullRequestIsForgottenOnlyWhenNothingDependsOnIt(t *testing.T) {
	expired := previewStatus{Phase: ended, Owned: true}
	running := previewStatus{Phase: ready, Owned: true, Live: liveEnvironment{ID: "shop-12-5f3a9c"}}
	for name, c := range map[string]struct {
		notFound bool
		attempts int
		preview  previewStatus
		want     bool
	}{
		"deleted, and expired":       {true, maxAttempts, expired, true},
		"deleted, and still running": {true, maxAttempts, running, false},
		"missing for a moment":       {true, 1, expired, false},
		"a long outage":              {false, 100, expired, false},
	} {
		r := reconciler{
			repo:     &repo{blueprints: []namedBlueprint{{Name: "shop"}}},
			record:   pullRecord{Generation: 1, Retry: backoff{Attempts: c.attempts}, Previews: map[string]previewStatus{"shop": c.preview}},
			notFound: c.notFound,
		}
		if got := r.finished(); got != c.want {
			t.Errorf("%s: finished is %t", name, got)
		}
	}
}
