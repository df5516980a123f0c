package preview

import (
	"context"
	"errors"
	"slices"
	"time"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/state/record"
)

// capacityLease bounds how long a killed process keeps others from creating a blueprint's environments.
const capacityLease = 10 * time.Second

// errOutdated means that during planning another call created the environment elsewhere, or gave it its generated values.
// It must be planned again.
var errOutdated = errors.New("the environment has changed since it was planned")

// commit makes a pending plan the environment's desired state. Where maxEnvironments applies, it counts and saves under a lock.
func (s *store) commit(ctx context.Context, pending *pendingPlan) (rec envRecord, err error) {
	if !pending.countsTowardsLimit() {
		return s.save(ctx, pending)
	}
	err = s.locks.Hold(ctx, "cap:"+pending.request.sent.Blueprint, capacityLease, func(ctx context.Context) (err error) {
		if err := s.checkCapacity(ctx, pending); err != nil {
			return err
		}
		rec, err = s.save(ctx, pending)
		return err
	})
	return rec, err
}

// checkCapacity refuses a new environment that would exceed its blueprint's maxEnvironments.
func (s *store) checkCapacity(ctx context.Context, pending *pendingPlan) error {
	if !pending.countsTowardsLimit() {
		return nil
	}
	live, err := s.records.List(ctx, record.Query{Where: map[string]string{"blueprint": pending.request.sent.Blueprint, "live": "true"}})
	if err != nil {
		return err
	}

	others := slices.DeleteFunc(live.Records, func(rec envRecord) bool { return rec.Key == pending.base.Key })
	count, limit := len(others)+len(live.Unreadable), pending.request.blueprint.MaxEnvironments
	if count >= limit {
		return fault.Conflict.Errorf(
			"there are already %d live environments of this blueprint, and its maxEnvironments is %d; tear one down first", count, limit)
	}
	return nil
}

// save stores the plan, and then the record that names it.
func (s *store) save(ctx context.Context, pending *pendingPlan) (envRecord, error) {
	// A sweep removes chunks that no record has named within ChunkGrace, so a process that stalls must give up well before.
	ctx, cancel := context.WithTimeout(ctx, record.ChunkGrace/3)
	defer cancel()

	var written, obsolete record.ChunkRef
	stored, err := s.update(ctx, pending.base, func(rec *envRecord) (err error) {
		if err := pending.checkStillApplies(*rec); err != nil {
			return err
		}
		previous := *rec
		pending.renew(rec, s.now())
		rec.Value.wakeFor(ctx, pending, s.now())
		if pending.request.sent.TTL == "" && isLive(pending.base) { // only an explicit ttl may bring the expiry forward
			rec.Value.ExpiresAt = later(rec.Value.ExpiresAt, previous.Value.ExpiresAt)
		}
		pending.recordLinking(&rec.Value, previous)
		if rec.Value.Plan.Holds(pending.encoded) {
			pending.recordRequest(ctx, &rec.Value, s.now(), false)
			return nil
		}

		if written.Name == "" { // this function runs again after a conflict
			written, err = s.plans.Put(ctx, rec.Key, pending.encoded)
		}
		obsolete = rec.Value.Plan
		rec.Value.setPlan(pending.plan.Inventory, written, s.now())
		pending.recordRequest(ctx, &rec.Value, s.now(), true)
		return err
	})
	if err != nil {
		return envRecord{}, err // the write may have happened, so the chunks are left to the sweep
	}

	for _, chunks := range []record.ChunkRef{obsolete, written} {
		if chunks != stored.Value.Plan {
			s.plans.Discard(ctx, chunks)
		}
	}
	return stored, nil
}
