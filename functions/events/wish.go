package events

import (
	"context"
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
	firstRetry = 2 * time.Second
	lastRetry  = 5 * time.Minute
)

// A wish is the record of one pull request: that its previews should be as the
// forge now says, and how far that has got. Anyone may add a hint; the rest is
// written only under the wish's lock.
type wish struct {
	Repo   repoKey `json:"repo"`
	Number int     `json:"number"`
	// Hints counts the reasons to read the pull request again, and Heeded those that a finished read came after.
	Hints  int64 `json:"hints"`
	Heeded int64 `json:"heeded"`
	Retry  retry `json:"retry,omitzero"`

	// Pull and Rules are what the previews were last decided from.
	Pull     forge.PullRequest      `json:"pull,omitzero"`
	Rules    string                 `json:"rules,omitempty"`
	Previews map[string]pullRequest `json:"previews,omitempty"` // by blueprint
	Posted   posted                 `json:"posted,omitzero"`
}

func wishKind() record.Kind[wish] {
	return record.Kind[wish]{
		Name: "wish", Format: 1,
		Index: func(w wish) map[string]string { return map[string]string{"repo": w.Repo.String()} },
		Valid: func(w wish) bool { return w.Repo != repoKey{} && w.Number > 0 },
	}
}

func wishKey(repo repoKey, number int) string { return fmt.Sprintf("%s#%d", repo, number) }

// undecided reports whether the forge has to be asked before the previews are right.
func (w wish) undecided() bool { return w.Hints != w.Heeded || w.has(queued) }

func (w wish) due(now time.Time) bool { return w.undecided() && w.Retry.due(now) }

func (w wish) has(states ...state) bool {
	return w.anyPreview(func(p pullRequest) bool { return p.is(states...) })
}

func (w wish) expired(now time.Time) bool {
	return w.anyPreview(func(p pullRequest) bool { return !p.Live.ExpiresAt.IsZero() && now.After(p.Live.ExpiresAt) })
}

func (w wish) anyPreview(matches func(pullRequest) bool) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(w.Previews)), matches)
}

// hint stores a reason to look at a pull request. It says nothing of what to
// do, which is why deliveries may come twice, late or in any order.
func (d *Driver) hint(ctx context.Context, repo *repo, number int) (key string, err error) {
	key = wishKey(repo.key, number)
	_, err = d.wishes.Update(ctx, key, func(record *record.Record[wish]) error {
		record.Value.Repo, record.Value.Number = repo.key, number
		record.Value.Hints++
		record.Value.Retry = retry{}
		return nil
	})
	return key, err
}

// A retry spaces out the attempts at something that has not worked yet.
type retry struct {
	Attempts  int       `json:"attempts"`
	NotBefore time.Time `json:"notBefore"`
}

func (r retry) due(now time.Time) bool { return !now.Before(r.NotBefore) }

// later doubles the wait, or keeps to the forge's if that is longer.
func (r retry) later(now time.Time, cause error) retry {
	next := now.Add(min(firstRetry<<min(r.Attempts, 10), lastRetry))
	if asked := forge.RetryAt(cause); asked.After(next) {
		next = asked
	}
	return retry{Attempts: r.Attempts + 1, NotBefore: next}
}

// digest tells whether a value has changed since an earlier call, in any process.
func digest[T any](value T) string {
	encoded, _ := json.Marshal(value) // every value here is plain data
	return fmt.Sprintf("%.16x", sha256.Sum256(encoded))
}
