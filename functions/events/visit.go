package events

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/state/record"
)

const (
	// The longest that a killed process keeps others from a wish.
	maxVisitTime = time.Minute
	// Less than this is not worth beginning with.
	minVisitTime = time.Second
	reportTime   = 3 * time.Second
	saveTime     = time.Second
	// What will evidently never work is given up, once no environment depends on it.
	maxAttempts = 10
)

// A visit is one turn at a wish, under its lock.
type visit struct {
	*Driver
	wish
	key     string
	repo    *repo
	actions []functions.Action
	// notFound means that the forge answered 404 for the pull request, as it does once one is deleted.
	notFound bool
}

// advance visits a wish, and again for as long as hints come in meanwhile.
// Whoever finds it locked can therefore leave it to the holder.
func (d *Driver) advance(ctx context.Context, key string) (actions []functions.Action) {
	defer d.survive(ctx, key, &actions)
	for timeLeft(ctx) >= minVisitTime {
		v := &visit{Driver: d, key: key}
		err := d.locks.Try(ctx, "wish:"+key, timeLeft(ctx), v.run)
		actions = append(actions, v.actions...)
		if errors.Is(err, record.ErrLocked) {
			break
		}
		if err != nil {
			return append(actions, action(key, "visit", err))
		}
		if latest, err := d.wishes.Get(ctx, key); err != nil || !latest.Exists() || v.repo == nil || !latest.Value.due(d.options.Now()) {
			break
		}
	}
	return actions
}

// survive, when deferred, turns a panic into a failed action. The gateway's
// recovery reaches neither Run nor the goroutines of a tick.
func (d *Driver) survive(ctx context.Context, subject string, actions *[]functions.Action) {
	if cause := recover(); cause != nil {
		d.options.Log.ErrorContext(ctx, "visit panicked", "subject", subject, "panic", fmt.Sprint(cause), "stack", string(debug.Stack()))
		*actions = append(*actions, action(subject, "visit", errors.New("it panicked; the log has the stack")))
	}
}

func timeLeft(ctx context.Context) time.Duration {
	if deadline, bounded := ctx.Deadline(); bounded {
		return min(time.Until(deadline), maxVisitTime)
	}
	return maxVisitTime
}

func (v *visit) run(ctx context.Context) error {
	stored, err := v.wishes.Get(ctx, v.key)
	if v.wish, v.repo = stored.Value, v.repos[stored.Value.Repo]; err != nil || v.repo == nil {
		return err
	}
	// However long provisioning takes, it leaves time to say how far it got.
	work, cancel := context.WithTimeout(ctx, timeLeft(ctx)-min(reportTime, timeLeft(ctx)/4))
	defer cancel()
	if !v.due(v.options.Now()) || !v.decide(work) {
		v.observe(work)
	}
	v.report(ctx)

	ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), max(saveTime, timeLeft(ctx)))
	defer cancel()
	if stored, err = v.save(ctx); err != nil || stored.Value.Hints != v.Hints || !v.finished() {
		return err
	}
	if err := v.wishes.Delete(ctx, stored); !errors.Is(err, record.ErrStale) {
		return err
	}
	return nil
}

// save keeps any hint that has come since the visit began.
func (v *visit) save(ctx context.Context) (record.Record[wish], error) {
	return v.wishes.Update(ctx, v.key, func(stored *record.Record[wish]) error {
		next := v.wish
		if stored.Value.Hints > v.Hints {
			next.Hints, next.Retry = stored.Value.Hints, retry{}
		}
		if digest(next) == digest(stored.Value) {
			return record.ErrUnchanged
		}
		stored.Value = next
		return nil
	})
}

// finished reports whether there is nothing to remember that a later delivery or sweep could not find out cheaply.
func (v *visit) finished() bool {
	switch {
	case v.notFound && v.Retry.Attempts >= maxAttempts:
		return !slices.ContainsFunc(v.repo.recipes, func(r recipe) bool { return v.Previews[r.Name].Live.ID != "" })
	case v.anyPreview(func(p pullRequest) bool { return p.Owned }):
		return false
	case v.undecided():
		return v.Pull.Number == 0 && v.Retry.Attempts >= maxAttempts // it could never be read; if it is real, a sweep finds it
	case v.unreported() && v.Posted.Retry.Attempts < maxAttempts:
		return false
	}
	return v.Pull.Closed || !v.repo.considers(v.Pull)
}

// note records what was done or tried.
func (v *visit) note(done string, err error) { v.actions = append(v.actions, action(v.key, done, err)) }

func action(subject, done string, err error) functions.Action {
	if err != nil {
		return functions.Action{Subject: subject, Action: done, Error: err.Error()}
	}
	return functions.Action{Subject: subject, Action: done}
}
