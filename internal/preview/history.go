package preview

import (
	"context"
	"slices"
	"time"

	"postern.dev/postern/internal/document/clip"
	"postern.dev/postern/internal/fault/retry"
	"postern.dev/postern/internal/identity/caller"
	"postern.dev/postern/internal/state/record"
)

// The history is part of the record, so these keep it small.
const (
	maxHistory     = 50
	maxDetailRunes = 200
)

// An Action is something that was done to an environment.
type Action string

// The actions.
const (
	ActionCreate   Action = "create"
	ActionPush     Action = "push"
	ActionRedeploy Action = "redeploy"
	ActionReset    Action = "reset"
	ActionPin      Action = "pin"
	ActionUnpin    Action = "unpin"
	ActionSet      Action = "set"
	ActionUnset    Action = "unset"
	ActionExtend   Action = "extend"
	ActionSleep    Action = "sleep"
	ActionWake     Action = "wake"
	ActionLink     Action = "link"
	ActionTeardown Action = "teardown"
	ActionExpire   Action = "expire"
)

// startsPods reports whether an action's outcome is known only once the environment is ready or has failed.
func (a Action) startsPods() bool {
	return !slices.Contains([]Action{ActionUnpin, ActionExtend, ActionSleep, ActionTeardown, ActionExpire}, a)
}

// An Outcome is what came of an action.
type Outcome string

// The outcomes. Only OutcomePending and OutcomeFailed can still change.
const (
	OutcomeDone       Outcome = "done"
	OutcomePending    Outcome = "pending"
	OutcomeReady      Outcome = "ready"
	OutcomeFailed     Outcome = "failed"
	OutcomeRefused    Outcome = "refused"
	OutcomeSuperseded Outcome = "superseded"
)

// A HistoryEntry says who did what, and what came of it. Its JSON is stored.
type HistoryEntry struct {
	At      time.Time `json:"at"`
	By      string    `json:"by"`
	Action  Action    `json:"action" doc:"create, push, link, expire, or the name of a command"`
	Detail  string    `json:"detail,omitempty"`
	Commit  string    `json:"commit,omitempty"`
	Outcome Outcome   `json:"outcome" doc:"done, pending, ready, failed, refused or superseded"`
	Reason  string    `json:"reason,omitempty" doc:"Why it failed or was refused"`
	ReadyAt time.Time `json:"readyAt,omitzero" doc:"When a call or a tick first saw it ready"`
	Key     string    `json:"idempotencyKey,omitempty" doc:"That of the command, if it had one"`
}

// TimeToReady is for people, and is "" until the environment has been seen ready.
func (e HistoryEntry) TimeToReady() string {
	if e.ReadyAt.IsZero() {
		return ""
	}
	return e.ReadyAt.Sub(e.At).Round(time.Second).String()
}

// A History is what has been done to an environment.
type History struct {
	ID      string         `json:"id"`
	Entries []HistoryEntry `json:"entries" doc:"The last 50, oldest first"`
}

// History reads an environment's history, which outlasts a teardown for as long as the record does.
func (m *Manager) History(ctx context.Context, id string) (History, error) {
	rec, err := m.store.find(ctx, id)
	return History{ID: id, Entries: append([]HistoryEntry{}, rec.Value.History...)}, err
}

// NoteRefusal adds a commit that was not deployed to the history, since a refused provision itself writes nothing.
func (m *Manager) NoteRefusal(ctx context.Context, id, commit, reason string) error {
	entry := HistoryEntry{At: m.store.now(), By: caller.Name(ctx), Action: ActionPush, Commit: commit, Outcome: OutcomeRefused}
	m.store.auditRefusal(ctx, id, entry)
	_, err := m.store.records.Update(ctx, id, func(rec *envRecord) error {
		env := &rec.Value
		noted := func(earlier HistoryEntry) bool { return earlier.Outcome == OutcomeRefused && earlier.Commit == commit }
		if !isLive(*rec) || slices.ContainsFunc(env.History, noted) {
			return record.ErrUnchanged
		}
		entry.Reason = clip.Runes(env.Secrets.Redactor()(reason), maxDetailRunes)
		env.History = lastOf(append(env.History, entry), maxHistory)
		return nil
	})
	return err
}

// addHistory notes an action of the context's caller. Call it in the update that makes the change, so that both are stored or neither.
func (e *storedEnv) addHistory(ctx context.Context, now time.Time, action Action, detail string) {
	entry := HistoryEntry{
		At: now, By: caller.Name(ctx), Action: action, Detail: clip.Runes(detail, maxDetailRunes), Commit: e.Vars["sha"], Outcome: OutcomeDone,
	}
	entry.Key = commandKey(ctx)
	if action.startsPods() {
		entry.Outcome = OutcomePending
	}

	history := slices.Clone(e.History)
	if open := e.openEntry(); open >= 0 && action != ActionExtend && action != ActionUnpin && history[open].Outcome == OutcomePending {
		history[open].Outcome = OutcomeSuperseded
	}
	e.History = lastOf(append(history, entry), maxHistory)
}

// openEntry gives the index of the entry whose outcome can still change, or -1.
func (e storedEnv) openEntry() int {
	for index, entry := range slices.Backward(e.History) {
		switch {
		case entry.Outcome == OutcomePending, entry.Outcome == OutcomeFailed:
			return index
		case entry.Outcome != OutcomeRefused && entry.Action != ActionExtend && entry.Action != ActionUnpin:
			return -1
		}
	}
	return -1
}

// saveOutcome completes the open entry from a status of the same record. If that fails, the next tick does it.
func (s *store) saveOutcome(ctx context.Context, rec envRecord, seen Environment) {
	open := rec.Value.openEntry()
	if open < 0 || seen.Status != Ready && seen.Status != Failed {
		return
	}
	before := rec.Value.History[open]
	_, _ = s.update(ctx, rec, func(latest *envRecord) error {
		env := &latest.Value
		index := env.openEntry()
		if !sameDesiredState(*latest, rec) || index < 0 || env.History[index] != before || before.Outcome == Outcome(seen.Status) {
			return record.ErrUnchanged
		}
		env.History = slices.Clone(env.History)
		entry := &env.History[index]
		entry.Outcome, entry.Reason = Outcome(seen.Status), clip.Runes(seen.Reason, maxDetailRunes)
		if seen.Status == Ready {
			entry.ReadyAt = s.now()
		}
		return nil
	})
}

// saveOutcomes is for a tick, since an environment that is fully applied becomes ready with no further reconcile.
func (m *Manager) saveOutcomes(ctx context.Context, records []envRecord) {
	ctx, cancel := retry.WithReserve(ctx, replyReserve)
	defer cancel()
	for _, rec := range records {
		if ctx.Err() != nil || rec.Value.openEntry() < 0 || !rec.Value.fullyApplied() {
			continue
		}
		if seen, err := m.reporter.status(ctx, rec); err == nil {
			m.store.saveOutcome(ctx, rec, seen)
		}
	}
}

func lastOf[T any](all []T, count int) []T { return all[max(0, len(all)-count):] }
