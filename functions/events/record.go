package events

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"postern.dev/postern/internal/preview/forge"
	"postern.dev/postern/internal/state/record"
)

const (
	// recordKind is part of the stored format: it names the records' Secrets and their locks.
	recordKind = "wish"

	firstBackoff = 2 * time.Second
	maxBackoff   = 5 * time.Minute
)

// A pullRecord is what is stored about one pull request. Anyone may raise its
// Generation; the other fields are written only under the record's lock.
type pullRecord struct {
	Repo   repoKey `json:"repo"`
	Number int     `json:"number"`
	// Generation rises whenever the pull request may have changed. ObservedGeneration is the last that was reconciled.
	Generation         int64   `json:"hints"`
	ObservedGeneration int64   `json:"heeded"`
	Retry              backoff `json:"retry,omitzero"`

	// Pull and BlueprintsHash are the inputs of the last reconcile.
	Pull           forge.PullRequest        `json:"pull,omitzero"`
	BlueprintsHash string                   `json:"rules,omitempty"`
	Previews       map[string]previewStatus `json:"previews,omitempty"` // by blueprint
	Posted         posted                   `json:"posted,omitzero"`
	// LastCommand is the ID of the last comment that was answered.
	LastCommand int64 `json:"lastCommand,omitempty"`
	// ReadAgainAt is set if Pull was read so soon after a change that a later comment may not show in the forge's listing.
	ReadAgainAt time.Time `json:"readAgainAt,omitzero"`
}

var pullRecordKind = record.Kind[pullRecord]{
	Name: recordKind, Format: 1,
	Index: func(r pullRecord) map[string]string { return map[string]string{"repo": r.Repo.String()} },
	Valid: func(r pullRecord) bool { return r.Repo != repoKey{} && r.Number > 0 },
}

// needsSync reports whether the previews cannot be right until the pull request is read from the forge again.
func (r pullRecord) needsSync() bool { return r.Generation != r.ObservedGeneration || r.has(queued) }

func (r pullRecord) syncDue(now time.Time) bool { return r.needsSync() && r.Retry.due(now) }

func (r pullRecord) has(phases ...phase) bool {
	return r.anyPreview(func(p previewStatus) bool { return p.is(phases...) })
}

func (r pullRecord) hasExpired(now time.Time) bool {
	return r.anyPreview(func(p previewStatus) bool { return !p.Live.ExpiresAt.IsZero() && now.After(p.Live.ExpiresAt) })
}

func (r pullRecord) anyPreview(matches func(previewStatus) bool) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(r.Previews)), matches)
}

// A backoff spaces out the attempts at something that has not worked yet. It is stored, so that every process keeps to it.
type backoff struct {
	Attempts  int       `json:"attempts"`
	NotBefore time.Time `json:"notBefore"`
}

func (b backoff) due(now time.Time) bool { return !now.Before(b.NotBefore) }

// next doubles the wait, or waits out the forge's rate limit if that is longer.
func (b backoff) next(now time.Time, cause error) backoff {
	notBefore := now.Add(min(firstBackoff<<min(b.Attempts, 10), maxBackoff))
	if asked := forge.RetryAt(cause); asked.After(notBefore) {
		notBefore = asked
	}
	return backoff{Attempts: b.Attempts + 1, NotBefore: notBefore}
}

// hash digests a value's JSON. Hashes are stored, so a value must keep its JSON from one release to the next.
func hash[T any](value T) string {
	encoded, _ := json.Marshal(value) // every value here is plain data
	return fmt.Sprintf("%.16x", sha256.Sum256(encoded))
}
