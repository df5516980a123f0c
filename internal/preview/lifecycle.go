package preview

import (
	"context"
	"errors"
	"time"

	"postern.dev/postern/internal/identity/caller"
	"postern.dev/postern/internal/state/record"
)

// Provision records a plan and applies all of it that needs no waiting. Nothing is written unless the whole plan is valid
// and allowed. Repeating a request puts off the environment's expiry, and goes on from the record.
func (m *Manager) Provision(ctx context.Context, request Request) (Environment, error) {
	if err := m.planner.authorize(ctx, request); err != nil {
		return Environment{}, err
	}
	checked, err := m.planner.checkRequest(request)
	if err != nil {
		return Environment{}, err
	}
	ctx, release := withMemory(ctx)
	defer release()
	return m.provision(ctx, checked)
}

func (m *Manager) provision(ctx context.Context, request *checkedRequest) (Environment, error) {
	pending, planned, err := m.planner.draft(ctx, request)
	if err != nil {
		return Environment{}, err
	}
	ahead := readAhead(ctx, pending)
	defer ahead.stop()
	if err := m.planner.check(ctx, pending, planned); err != nil {
		return Environment{}, err
	}
	if request.sent.DryRun {
		result, err := m.planner.dryRun(ctx, pending)
		return result.hiding(pending.secrets), hideInError(pending.secrets, err)
	}

	if err := m.stacks.Declare(ctx, m.planner.stackRequest(pending)); err != nil {
		return Environment{}, err
	}
	rec, err := m.store.commitUnlessTornDown(ctx, pending)
	if errors.Is(err, errOutdated) {
		return m.provision(ctx, request)
	}
	if err != nil {
		return Environment{}, err
	}

	result, err := m.reconcile(ctx, rec, headStart{plan: pending.plan, live: ahead.resultFor(rec)})
	result.Rewrites, result.Findings = pending.rewrites, pending.warnings
	return result.hiding(pending.secrets), err
}

// Resume reconciles an environment, as a tick would, and reports on it.
func (m *Manager) Resume(ctx context.Context, id string) (Environment, error) {
	rec, err := m.store.find(ctx, id)
	if err != nil {
		return Environment{}, err
	}
	return m.reconcile(ctx, rec, headStart{})
}

// Extend makes an environment last for ttl from now, or with no ttl for its blueprint's default.
// The blueprint's maximum applies. It never brings the expiry forward.
func (m *Manager) Extend(ctx context.Context, id string, ttl time.Duration) (Environment, error) {
	rec, err := m.store.find(ctx, id)
	if err != nil {
		return Environment{}, err
	}
	bp, err := m.planner.recordedBlueprint(rec.Value.Blueprint)
	if err != nil {
		return Environment{}, err
	}
	lifetime, err := bp.Lifetime(ttl)
	if err != nil {
		return Environment{}, err
	}

	rec, err = m.store.update(ctx, rec, func(rec *envRecord) error {
		if !isLive(*rec) {
			return errTornDown(id)
		}
		if rec.Value.hasRun(commandKey(ctx)) {
			return record.ErrUnchanged
		}
		rec.Value.ExpiresAt = later(rec.Value.ExpiresAt, expiry(m.store.now(), lifetime))
		rec.Value.addHistory(ctx, m.store.now(), ActionExtend, "until "+rec.Value.ExpiresAt.Format(time.RFC3339))
		return nil
	})
	if err != nil {
		return Environment{}, err
	}
	return m.reporter.status(ctx, rec)
}

// MaxTTL is the longest ttl that [Manager.Extend] takes for an environment.
func (m *Manager) MaxTTL(environment Environment) (time.Duration, error) {
	bp, err := m.planner.recordedBlueprint(environment.Blueprint)
	return bp.LongestLifetime(), err
}

// Teardown marks an environment as deleted, and removes what it can without waiting. One that never existed is already torn down.
// A provision of it that is still being planned fails.
func (m *Manager) Teardown(ctx context.Context, id string) (Environment, error) {
	rec, err := m.store.get(ctx, id)
	if err != nil {
		return Environment{}, err
	}
	// An id does not show its repository, so only an admin may stop a first provision that has no record yet.
	if !isLive(rec) && (rec.Exists() || caller.IsAdmin(ctx)) {
		if rec, err = m.store.noteTeardown(ctx, id); err != nil {
			return Environment{}, err
		}
	}
	rec, err = m.store.markDeleted(ctx, rec, onRequest)
	if err != nil {
		return Environment{}, err
	}
	if !rec.Exists() {
		return describe(rec, Observation{Status: TornDown, Reason: "there is no record of such an environment"}), nil
	}
	return m.reconcile(ctx, rec, headStart{})
}

// reconcile moves the cluster towards a record, and reports on the result.
func (m *Manager) reconcile(ctx context.Context, rec envRecord, known headStart) (Environment, error) {
	ctx, release := withMemory(ctx)
	defer release()
	last, err := m.reconciler.reconcile(ctx, rec, known)
	if err != nil {
		return Environment{}, err
	}
	result := m.reporter.statusAfter(ctx, last)
	m.store.saveOutcome(ctx, last.record, result)
	return result, nil
}
