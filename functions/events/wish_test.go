package events

import (
	"encoding/json"
	"errors"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// The file has every field of format 1. It must never change: every later Postern has to read it.
func TestAWishOfFormat1LosesNothing(t *testing.T) {
	stored, err := os.ReadFile("testdata/format1-wish.json")
	if err != nil {
		t.Fatal(err)
	}
	var w wish
	if err := json.Unmarshal(stored, &w); err != nil {
		t.Fatal(err)
	}
	var want, got any
	written, err := json.Marshal(w)
	if err := errors.Join(err, json.Unmarshal(stored, &want), json.Unmarshal(written, &got)); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAnUnreadablePullRequestIsForgottenOnlyWhenNothingDependsOnIt(t *testing.T) {
	expired, running := pullRequest{State: ended, Owned: true}, pullRequest{State: ready, Owned: true, Live: live{ID: "shop-12-5f3a9c"}}
	for name, c := range map[string]struct {
		notFound    bool
		attempts    int
		pullRequest pullRequest
		want        bool
	}{
		"deleted, and expired":       {true, maxAttempts, expired, true},
		"deleted, and still running": {true, maxAttempts, running, false},
		"missing for a moment":       {true, 1, expired, false},
		"a long outage":              {false, 100, expired, false},
	} {
		v := visit{notFound: c.notFound, wish: wish{Hints: 1, Retry: retry{Attempts: c.attempts}, Previews: map[string]pullRequest{"shop": c.pullRequest}}}
		v.repo = &repo{recipes: []recipe{{Name: "shop"}}}
		if got := v.finished(); got != c.want {
			t.Errorf("%s: finished is %t", name, got)
		}
	}
}
