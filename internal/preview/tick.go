package preview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/retry"
	"postern.dev/postern/internal/preview/asleep"
	"postern.dev/postern/internal/preview/stack"
	"postern.dev/postern/internal/state"
	"postern.dev/postern/internal/state/record"
)

// Retention is how long the record of an environment is kept after its teardown.
const Retention = 7 * 24 * time.Hour

// Tick expires environments, goes on with unfinished ones, repairs drift, and removes what Postern made but no record
// accounts for. An environment's own failure is in its action; the error is for what could not be listed.
func (m *Manager) Tick(ctx context.Context) (actions []state.Action, err error) {
	// A record is written before its namespace. So by listing in the opposite order, a new namespace never looks like an orphan.
	namespaces, listErr := m.reconciler.clusters.listNamespaces(ctx)
	page, err := m.store.list(ctx, Query{})
	if err != nil {
		return nil, err
	}
	for _, unreadable := range page.Unreadable {
		actions = append(actions, state.NewAction(unreadable.Key, "skipped", unreadable))
	}

	swept, sweepErr := m.reconciler.sweep(ctx, page, namespaces)
	forgetErr := m.store.forgetTeardowns(ctx)
	removed, stackErr := m.stacks.Tick(ctx)
	idle := m.sleepIdle(ctx, page.Records)
	synced := m.reconciler.syncAll(ctx, page.Records, namespaces)
	m.saveOutcomes(ctx, page.Records)
	followed := m.followLinks(ctx, page.Records)
	return slices.Concat(actions, swept, removed, idle, synced, followed), errors.Join(listErr, sweepErr, stackErr, forgetErr)
}

// syncAll takes the environments with known work first, and leaves those that it has no time for to the next tick.
func (r *reconciler) syncAll(ctx context.Context, records []envRecord, namespaces namespaceIndex) []state.Action {
	hasWork := func(rec envRecord) bool {
		env := rec.Value
		if env.asleep() { // the items that it has stopped are pending, and the others are not
			stops := func(it item) bool { return asleep.Stops(it.GroupKind()) && !it.isHook() && !it.pending() }
			return env.dueToExpire(r.now()) || slices.ContainsFunc(env.Items, stops)
		}
		return env.dueToExpire(r.now()) || env.deleted() || !env.fullyApplied()
	}

	mayStart, cancel := retry.WithReserve(ctx, replyReserve)
	defer cancel()
	actions := make([]state.Action, len(records))
	var group errgroup.Group
	group.SetLimit(parallelEnvironments)
	for index, rec := range state.DueFirst(records, hasWork) {
		if mayStart.Err() != nil {
			actions[index] = state.NewAction("environments", fmt.Sprintf("left %d for the next tick", len(records)-index), nil)
			break
		}
		group.Go(func() error {
			if action, err := r.syncOne(ctx, rec, namespaces); action != "" || err != nil {
				actions[index] = state.NewAction(rec.Key, cmp.Or(action, "checked"), err)
			}
			return nil
		})
	}
	_ = group.Wait() // the errors are in the actions
	return slices.DeleteFunc(actions, func(action state.Action) bool { return action == state.Action{} })
}

// syncOne does what one environment needs, and names what it did. It gives "" if there was nothing to do.
func (r *reconciler) syncOne(ctx context.Context, rec envRecord, namespaces namespaceIndex) (action string, err error) {
	// A tick's recovery does not reach this goroutine, and the tick logs this error.
	defer fault.Recover(func(p *fault.Panic) { err = fmt.Errorf("%w\n%s", p, p.Stack) })
	ctx, release := withMemory(ctx)
	defer release()

	if rec.Value.dueToExpire(r.now()) {
		rec, err = r.store.markDeleted(ctx, rec, onExpiry)
		if err != nil || !rec.Exists() {
			return "expired", err
		}
		if rec.Value.deleted() {
			_, err := r.resume(ctx, rec)
			return "expired", err
		}
	}

	inSync, err := r.isInSync(ctx, rec, namespaces)
	switch {
	case err != nil:
		return "", err
	case inSync && rec.Value.deleted() && r.now().Sub(rec.Value.DeletedAt) >= Retention:
		if err := r.store.records.Delete(ctx, rec); !errors.Is(err, record.ErrStale) {
			return "forgotten", err
		}
		return "", nil
	case inSync:
		return "", nil
	}

	last, err := r.resume(ctx, rec)
	shared := stack.Written(last.live.shared)
	switch {
	case len(shared) > 0 && rec.Value.fullyApplied():
		return "repaired the shared " + strings.Join(shared, ", "), err
	case !last.wrote && len(shared) == 0:
		return "", err
	case rec.Value.deleted():
		return "torn down", err
	case rec.Value.asleep():
		return "put to sleep", err
	case rec.Value.fullyApplied():
		return "repaired", err
	}
	return "resumed", err
}

// resume reconciles, and also returns the problem that stopped the pass, unless it is a refusal: that is for the status to report.
func (r *reconciler) resume(ctx context.Context, rec envRecord) (*pass, error) {
	last, err := r.reconcile(ctx, rec, headStart{})
	problem := last.record.Value.Problem
	if err == nil && problem.Message != "" && !problem.Refused {
		err = errors.New(problem.Message)
	}
	return last, err
}

// isInSync reports whether a reconcile would find nothing to do. It is cheaper than one, as it lists only metadata.
func (r *reconciler) isInSync(ctx context.Context, rec envRecord, namespaces namespaceIndex) (bool, error) {
	env := rec.Value
	at, err := r.clusters.target(ctx, env.Cluster, rec.Key)
	if err != nil || namespaces[env.Cluster] == nil {
		return false, err
	}
	namespace := namespaces[env.Cluster][env.Namespace]
	ownership := at.ownership(namespace, env)

	query, wanted := env.everyKind(env.Namespace), env.Items
	switch {
	case env.deleted() && !ownership.owned():
		query.Namespace, wanted = "", nil // only objects at cluster scope can be left
	case env.deleted(), env.asleep(), ownership != current, !env.fullyApplied(), len(env.Shared) > 0, !isLabelled(namespace, env):
		return false, nil
	}

	live, listErr := at.applier.Observe(ctx, query)
	copies, copyErr := r.secrets.copies(ctx, at.owner, wanted)
	inSync := listErr == nil && copyErr == nil // a reconcile will meet the same error, and record it
	for index, it := range wanted {
		inSync = inSync && (it.isHook() || at.owner.Intact(live[it.Key()], cmp.Or(copies[index].Hash, it.Hash), it.AppliedHash))
	}
	if env.deleted() {
		return inSync && len(prunable(live, at.owner, nil)) == 0, nil
	}
	return inSync && len(outdatedObjects(live, at.owner, wanted))+len(spentHooks(wanted, live)) == 0, nil
}
