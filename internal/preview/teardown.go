package preview

import (
	"cmp"
	"context"
	"errors"
	"time"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/state/record"
)

// teardownRetention is longer than any call takes to plan.
const teardownRetention = time.Hour

// A teardown notes that an environment was torn down while it had no live record. A first provision that was being
// planned then has no other way to learn of it.
//
// Each side writes its own record and then reads the other's, so whichever way they interleave, one sees the other.
type teardown struct {
	At time.Time `json:"at"`
	// Count makes each teardown a new version, even within one tick of the clock.
	Count int `json:"count"`
}

// noteTeardown returns the environment's record as it is after the note.
func (s *store) noteTeardown(ctx context.Context, id string) (envRecord, error) {
	_, err := s.teardowns.Update(ctx, id, func(note *record.Record[teardown]) error {
		note.Value = teardown{At: s.now(), Count: note.Value.Count + 1}
		return nil
	})
	if err != nil {
		return envRecord{}, err
	}
	return s.records.Get(ctx, id)
}

// lastTeardown gives the version of an environment's note, or "". A live environment's teardown shows in its own record.
func (s *store) lastTeardown(ctx context.Context, rec envRecord) (string, error) {
	if isLive(rec) {
		return "", nil
	}
	note, err := s.teardowns.Get(ctx, rec.Key)
	return note.Version, err
}

// commitUnlessTornDown is commit, but fails, and leaves nothing live, if a teardown has been noted since planning began.
func (s *store) commitUnlessTornDown(ctx context.Context, pending *pendingPlan) (envRecord, error) {
	if err := s.checkNotTornDown(ctx, pending); err != nil {
		return envRecord{}, err
	}
	rec, err := s.commit(ctx, pending)
	if err != nil {
		return envRecord{}, err
	}
	err = s.checkNotTornDown(ctx, pending)
	if fault.KindOf(err) == fault.Conflict {
		_, deleteErr := s.markDeleted(ctx, rec, onRequest)
		return envRecord{}, cmp.Or(deleteErr, err)
	}
	return rec, err
}

func (s *store) checkNotTornDown(ctx context.Context, pending *pendingPlan) error {
	latest, err := s.lastTeardown(ctx, pending.base)
	if latest != "" && latest != pending.lastTeardown {
		return fault.Conflict.Errorf("environment %s was torn down while this push was being planned", pending.base.Key)
	}
	return err
}

// forgetTeardowns removes the notes that no provision can still need.
func (s *store) forgetTeardowns(ctx context.Context) error {
	notes, err := s.teardowns.List(ctx, record.Query{})
	if err != nil {
		return err
	}
	for _, note := range notes.Records {
		if s.now().Sub(note.Value.At) < teardownRetention {
			continue
		}
		if err := s.teardowns.Delete(ctx, note); err != nil && !errors.Is(err, record.ErrStale) {
			return err
		}
	}
	return nil
}
