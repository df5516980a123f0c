package events

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"
)

func TestReasonsThatKeepMovingCostFewEdits(t *testing.T) {
	start := time.Unix(1_800_000_000, 0)
	now := start
	var r pullRecord
	edits := func(s phase, reason string) bool {
		r.Previews = map[string]previewStatus{"shop": {Commit: newest, Phase: s, Reasons: messagesOf(reason)}}
		_, next, due := r.nextComment(now)
		if due {
			r.Posted.Comment = next
		}
		return due
	}
	var minutes []float64
	for ; now.Sub(start) < time.Hour; now = now.Add(15 * time.Second) {
		if edits(failed, fmt.Sprint("restarted at ", now)) {
			minutes = append(minutes, now.Sub(start).Minutes())
		}
	}
	if want := []float64{0, 1, 2, 4, 8, 16, 32}; !slices.Equal(minutes, want) {
		t.Errorf("want edits at %v minutes, got %v", want, minutes)
	}
	if !edits(ready, "") || edits(ready, "") {
		t.Error("a new phase must be posted at once, and only once")
	}
}

func TestRetriesSlowDownToALimit(t *testing.T) {
	now := time.Unix(1_800_000_000, 0)
	var r backoff
	var waits []time.Duration
	for range 100 {
		r = r.next(now, errors.New("down"))
		waits = append(waits, r.NotBefore.Sub(now))
	}
	if waits[0] != 2*time.Second || waits[3] != 16*time.Second || waits[99] != 5*time.Minute || !slices.IsSorted(waits) {
		t.Errorf("got %v", waits)
	}
}
