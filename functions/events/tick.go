package events

import (
	"context"
	"errors"
	"sync"

	"golang.org/x/sync/errgroup"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/state"
	"postern.dev/postern/internal/state/record"
)

// Tick sweeps each repo that is due for it, and reconciles every pull request that has work left.
func (d *Driver) Tick(ctx context.Context) ([]state.Action, error) {
	var (
		mu         sync.Mutex
		actions    []state.Action
		failure    error
		sweeps     sync.WaitGroup
		reconciles errgroup.Group
	)
	collect := func(err error, done ...state.Action) {
		mu.Lock()
		defer mu.Unlock()
		actions = append(actions, done...)
		failure = errors.Join(failure, err)
	}
	isDue := func(stored record.Record[pullRecord]) bool { return stored.Value.syncDue(d.options.Now()) }

	reconciles.SetLimit(maxParallel)
	for _, repo := range d.repos() {
		sweeps.Go(func() { // in parallel, so that a forge that hangs holds up no other repo's sweep
			swept, done, err := d.sweep(ctx, repo)
			collect(err, done...)

			page, err := d.listRecords(ctx, repo)
			collect(err)
			for _, unreadable := range page.Unreadable {
				collect(nil, state.NewAction(unreadable.Key, "read", unreadable))
			}
			for _, stored := range state.DueFirst(page.Records, isDue) {
				reconciles.Go(func() error {
					collect(nil, d.reconcileIfNeeded(ctx, repo, stored, swept)...)
					return nil
				})
			}
		})
	}
	sweeps.Wait()
	_ = reconciles.Wait() // their failures are among the actions
	return actions, failure
}

// reconcileIfNeeded looks at a record before it takes the lock, so that one with nothing to do costs no write.
// An environment that is not expected to change is read only after a sweep, or once it has expired.
func (d *Driver) reconcileIfNeeded(ctx context.Context, repo *repo, stored record.Record[pullRecord], swept bool) (actions []state.Action) {
	defer fault.Recover(d.failOnPanic(ctx, stored.Key, &actions))
	if timeLeft(ctx) < minReconcileTime {
		return nil
	}

	now := d.options.Now()
	r := &reconciler{options: d.options, repo: repo, key: stored.Key, record: stored.Value}
	if !r.record.syncDue(now) && (swept || r.record.has(provisioning, failed) || r.record.hasExpired(now)) {
		r.observePreviews(ctx)
	}
	if r.record.syncDue(now) || r.reportDue() || r.finished() || hash(r.record) != hash(stored.Value) {
		return d.reconcile(ctx, repo, stored.Key)
	}
	return r.actions
}
