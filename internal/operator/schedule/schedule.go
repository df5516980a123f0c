// Package schedule fires callbacks at most once per due time, across processes
// that share nothing but a store. A due time is claimed before it runs:
// start at [Schedule.Claim].
package schedule

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"postern.dev/postern/capability"
	"postern.dev/postern/internal/fault/retry"
	"postern.dev/postern/internal/operator/binding"
)

const progressFormat = 1

// progress is what the store holds for a schedule.
type progress struct {
	Format int `json:"format"`
	// Since is when the schedule was first seen.
	Since time.Time `json:"since"`
	// Claimed is the latest due time that some process took.
	Claimed time.Time `json:"claimed,omitzero"`
	Runs    int       `json:"runs"`
}

// A Schedule decides who runs which due time.
type Schedule struct {
	Declared *binding.Schedule
	calendar calendar
}

// New checks a schedule's timing. Its name is the key of its progress in the store.
func New(declared *binding.Schedule) (*Schedule, error) {
	if declared.Timing.Completions < 0 {
		return nil, fmt.Errorf("it cannot run %d times", declared.Timing.Completions)
	}
	calendar, err := parseCalendar(declared.Timing)
	if err != nil {
		return nil, err
	}
	return &Schedule{Declared: declared, calendar: calendar}, nil
}

// Begin records that the schedule was first seen now, as its first Claim would.
func (s *Schedule) Begin(ctx context.Context, store capability.Store, now time.Time) error {
	value, err := json.Marshal(progress{Format: progressFormat, Since: now})
	if err == nil {
		_, err = store.Create(ctx, s.Declared.Name, value, capability.Forever)
	}
	return err
}

// A Claim says what the caller must run now, and when to ask again.
type Claim struct {
	// Due is the time that the caller must now run, or zero.
	Due time.Time
	// Next is when to ask again, or zero once the schedule has finished.
	Next time.Time
}

// Claim takes the latest due time, if no process has taken it yet.
func (s *Schedule) Claim(ctx context.Context, store capability.Store, now time.Time) (claim Claim, err error) {
	err = retry.OnConflict(ctx, func() (bool, error) {
		claim, err = s.tryClaim(ctx, store, now.Round(0).UTC())
		return errors.Is(err, capability.ErrConflict), err
	})
	return claim, err
}

func (s *Schedule) tryClaim(ctx context.Context, store capability.Store, now time.Time) (Claim, error) {
	state := progress{Format: progressFormat, Since: now}
	item, err := store.GetFresh(ctx, s.Declared.Name)
	isNew := errors.Is(err, capability.ErrNotFound)
	if err == nil {
		state, err = decodeProgress(item.Value)
	}
	if err != nil && !isNew {
		return Claim{}, err
	}
	if s.finished(state) {
		return Claim{}, nil
	}

	start := s.Declared.Timing.Start
	if start.IsZero() {
		start = state.Since
	}
	var claim Claim
	if due := s.calendar.latest(start, now); due.After(state.Claimed) {
		claim.Due, state.Claimed = due, due
		state.Runs++
	}
	if !s.finished(state) {
		claim.Next = s.calendar.next(start, now)
	}

	value, err := json.Marshal(state)
	switch {
	case err != nil:
	case isNew:
		_, err = store.Create(ctx, s.Declared.Name, value, capability.Forever)
	case !claim.Due.IsZero():
		_, err = store.CompareAndSwap(ctx, item, value, capability.Forever)
	}
	if err != nil {
		return Claim{}, err
	}
	return claim, nil
}

func (s *Schedule) finished(state progress) bool {
	return s.Declared.Timing.Completions > 0 && state.Runs >= s.Declared.Timing.Completions
}

func decodeProgress(value []byte) (state progress, err error) {
	err = json.Unmarshal(value, &state)
	switch {
	case state.Format > progressFormat:
		return state, fmt.Errorf("its progress has format %d, and this Postern reads up to format %d: upgrade it", state.Format, progressFormat)
	case err != nil || state.Format < 1:
		return state, errors.New("its progress in the store is damaged")
	}
	return state, nil
}
