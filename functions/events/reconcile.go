package events

import (
	"context"
	"errors"
	"slices"
	"time"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/retry"
	"postern.dev/postern/internal/state"
	"postern.dev/postern/internal/state/record"
)

const (
	// maxReconcileTime is also the lock's lease, so it is the longest that a killed process can block a pull request.
	maxReconcileTime = time.Minute
	// With less time left than minReconcileTime, no reconcile begins.
	minReconcileTime = time.Second
	reportTime       = 3 * time.Second
	saveTime         = time.Second
	// After maxAttempts failures, a record that no environment depends on is deleted.
	maxAttempts = 10
)

// A reconciler makes one pass over one pull request. It changes its own copy of the record, and then saves that.
type reconciler struct {
	options Options
	records *record.Store[pullRecord]
	repo    *repo
	key     string

	record  pullRecord
	actions []state.Action
	// notFound means that the forge answered 404 for the pull request, as it does once one is deleted.
	notFound bool
}

// reconcile makes a pass under the record's lock, and another for as long as the generation rises
// meanwhile. A caller that finds the record locked can therefore leave the work to the lock's holder.
func (d *Driver) reconcile(ctx context.Context, repo *repo, key string) (actions []state.Action) {
	defer fault.Recover(d.failOnPanic(ctx, key, &actions))
	for timeLeft(ctx) >= minReconcileTime {
		r := &reconciler{options: d.options, records: d.records, repo: repo, key: key}
		err := d.locks.Try(ctx, recordKind+":"+key, timeLeft(ctx), r.run)
		actions = append(actions, r.actions...)
		if errors.Is(err, record.ErrLocked) {
			break
		}
		if err != nil {
			return append(actions, state.NewAction(key, "reconcile", err))
		}

		latest, err := d.records.Get(ctx, key)
		if err != nil || !latest.Value.syncDue(d.options.Now()) {
			break
		}
	}
	return actions
}

// failOnPanic turns a panic into a failed action. The gateway's own recovery covers neither Run's workers nor the goroutines of a tick.
func (d *Driver) failOnPanic(ctx context.Context, subject string, actions *[]state.Action) func(*fault.Panic) {
	return func(p *fault.Panic) {
		p.Log(ctx, d.options.Log, "reconcile panicked", "subject", subject)
		*actions = append(*actions, state.NewAction(subject, "reconcile", errors.New("it panicked; the log has the stack")))
	}
}

func timeLeft(ctx context.Context) time.Duration {
	if deadline, bounded := ctx.Deadline(); bounded {
		return min(time.Until(deadline), maxReconcileTime)
	}
	return maxReconcileTime
}

// run is the pass: update the previews, report to the forge, and save or delete the record.
func (r *reconciler) run(ctx context.Context) error {
	stored, err := r.records.Get(ctx, r.key)
	if err != nil || !stored.Exists() {
		return err
	}
	r.record = stored.Value

	// However long provisioning takes, it must leave time to report how far it got.
	workCtx, cancel := retry.WithReserve(ctx, reportTime)
	defer cancel()
	synced := r.record.syncDue(r.options.Now()) && r.syncPreviews(workCtx)
	if !synced {
		r.observePreviews(workCtx)
	}
	r.report(ctx)

	saveCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), max(saveTime, timeLeft(ctx)))
	defer cancel()
	stored, err = r.save(saveCtx)
	if err != nil || stored.Value.Generation != r.record.Generation || !r.finished() {
		return err
	}
	if err := r.records.Delete(saveCtx, stored); !errors.Is(err, record.ErrStale) {
		return err
	}
	return nil // the generation has just risen, so the record is still needed
}

// save writes the record, but keeps a generation that has risen since the pass began.
func (r *reconciler) save(ctx context.Context) (record.Record[pullRecord], error) {
	return r.records.Update(ctx, r.key, func(stored *record.Record[pullRecord]) error {
		next := r.record
		if stored.Value.Generation > next.Generation {
			next.Generation = stored.Value.Generation
			next.Retry = backoff{}
		}
		if hash(next) == hash(stored.Value) {
			return record.ErrUnchanged
		}
		stored.Value = next
		return nil
	})
}

// finished reports whether the record can be deleted: it holds nothing that a later delivery or sweep could not find out cheaply.
func (r *reconciler) finished() bool {
	gaveUp := r.record.Retry.Attempts >= maxAttempts
	switch {
	case r.notFound && gaveUp:
		return !slices.ContainsFunc(r.repo.blueprints, func(b namedBlueprint) bool { return r.record.Previews[b.Name].Live.ID != "" })
	case r.record.anyPreview(func(p previewStatus) bool { return p.Owned }):
		return false
	case r.record.needsSync():
		return gaveUp && r.record.Pull.Number == 0 // it was never read; if it does exist, a sweep will find it
	case r.unreported() && r.record.Posted.Retry.Attempts < maxAttempts:
		return false
	}
	return !r.repo.mayDeploy(r.record.Pull)
}

func (r *reconciler) addAction(action string, err error) {
	r.actions = append(r.actions, state.NewAction(r.key, action, err))
}
