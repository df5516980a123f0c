package preview

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"postern.dev/postern/internal/document/clip"
	"postern.dev/postern/internal/fault/retry"
	"postern.dev/postern/internal/identity/caller"
	"postern.dev/postern/internal/state"
	"postern.dev/postern/internal/state/record"
)

// relinkBackoff keeps a plan that fails from being fetched at every tick.
const relinkBackoff = 2 * time.Minute

// SetDependsOn replaces the pull requests that an environment names, each OWNER/NAME#NUMBER. The next tick moves its links.
func (m *Manager) SetDependsOn(ctx context.Context, id string, pulls []string) error {
	_, err := m.store.records.Update(ctx, id, func(rec *envRecord) error {
		if !isLive(*rec) || slices.Equal(rec.Value.Linking.DependsOn, pulls) {
			return record.ErrUnchanged
		}
		rec.Value.Linking = linking{DependsOn: pulls}
		return nil
	})
	return err
}

// followLinks plans again each environment whose links should now lead elsewhere. One that is asleep follows once it is woken.
func (m *Manager) followLinks(ctx context.Context, records []envRecord) (actions []state.Action) {
	mayStart, cancel := retry.WithReserve(ctx, replyReserve)
	defer cancel()
	ctx = caller.With(ctx, caller.Postern)

	for _, rec := range records {
		env := rec.Value
		if mayStart.Err() != nil || !isLive(rec) || env.asleep() || env.dueToExpire(m.store.now()) || len(env.Links) == 0 {
			continue
		}
		moved, err := m.follow(ctx, rec, records)
		if err == nil && !moved {
			err = m.wakeLinked(ctx, env)
		}
		if moved || err != nil {
			actions = append(actions, state.NewAction(rec.Key, "followed its links", err))
		}
	}
	return actions
}

func (m *Manager) follow(ctx context.Context, rec envRecord, records []envRecord) (moved bool, err error) {
	env := rec.Value
	bp, known := m.planner.blueprints()[env.Blueprint]
	if !known || m.store.now().Before(env.Linking.RetryAt) {
		return false, nil
	}
	wanted, err := m.planner.linker.resolve(ctx, bp, env.linkSource(), records)
	if err != nil || maps.Equal(wanted, env.Links) {
		return false, err
	}

	err = m.relink(ctx, rec)
	if err == nil || ctx.Err() != nil {
		return err == nil, err
	}
	noteErr := m.store.noteRelinkFailure(ctx, rec, err)
	if errors.Is(noteErr, errSuperseded) {
		return false, nil // the push, sleep or teardown that came between is why it failed
	}
	return false, errors.Join(err, noteErr)
}

// relink repeats the environment's last push, with the same commit and variables, and so with the same checks.
func (m *Manager) relink(ctx context.Context, rec envRecord) error {
	ctx, release := withMemory(ctx)
	defer release()
	env := rec.Value
	stored, err := m.store.loadPlan(ctx, env)
	if err != nil {
		return err
	}

	request, err := m.planner.checkRequest(Request{
		Blueprint: env.Blueprint, Repo: env.Repo, PR: env.PR, Key: env.Key, Branch: env.Vars["branch"], Upload: stored.Upload,
	})
	if err != nil {
		return err
	}
	request.command, request.relinks = Command{Action: ActionLink}, rec
	_, err = m.provision(ctx, request)
	return err
}

// noteRelinkFailure puts off the next try, and tells the history once.
func (s *store) noteRelinkFailure(ctx context.Context, known envRecord, cause error) error {
	_, err := s.update(ctx, known, func(rec *envRecord) error {
		if !sameDesiredState(*rec, known) {
			return errSuperseded
		}
		env := &rec.Value
		told := func(entry HistoryEntry) bool { return entry.Action == ActionLink && entry.Outcome == OutcomeRefused }
		if !slices.ContainsFunc(lastOf(env.History, 1), told) {
			env.History = lastOf(append(slices.Clone(env.History), HistoryEntry{
				At: s.now(), By: caller.Name(ctx), Action: ActionLink, Commit: env.Vars["sha"],
				Outcome: OutcomeRefused, Reason: clip.Runes(cause.Error(), maxDetailRunes),
			}), maxHistory)
		}
		env.Linking.RetryAt = s.now().Add(relinkBackoff)
		return nil
	})
	return err
}

// wakeLinked wakes the environments that one links to, unless they were put to sleep after its last push or wake.
func (m *Manager) wakeLinked(ctx context.Context, env storedEnv) error {
	needed := func(other storedEnv) bool { return other.asleep() && other.Sleep.Since.Before(env.lastActive()) }
	for _, link := range env.Links {
		if link.Environment == "" {
			continue
		}
		other, err := m.store.records.Get(ctx, link.Environment)
		if err == nil && needed(other.Value) {
			_, err = m.wake(ctx, other, needed)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// lastNeeded gives, by id, the last push or wake of the environment itself or of any whose links lead to it, directly or not.
func lastNeeded(records []envRecord) map[string]time.Time {
	live := map[string]storedEnv{}
	for _, rec := range records {
		if isLive(rec) {
			live[rec.Key] = rec.Value
		}
	}

	needed := map[string]time.Time{}
	var need func(id string, at time.Time)
	need = func(id string, at time.Time) {
		if !at.After(needed[id]) { // this also ends a cycle
			return
		}
		needed[id] = at
		for _, link := range live[id].Links {
			need(link.Environment, at)
		}
	}
	for id, env := range live {
		need(id, env.lastActive())
	}
	return needed
}

// LinkSummary says where an environment's links lead, as in "api: backend-34-5f3a9c, search: the fallback".
func (e Environment) LinkSummary() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(e.Links)) {
		parts = append(parts, name+": "+cmp.Or(e.Links[name].Environment, "the fallback"))
	}
	return strings.Join(parts, ", ")
}
