package events

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"postern.dev/postern/functions"
	"postern.dev/postern/internal/state/record"
)

// Tick sweeps each repo whose time has come, and goes on with every wish that is not at rest.
func (d *Driver) Tick(ctx context.Context) ([]functions.Action, error) {
	var (
		mu      sync.Mutex
		actions []functions.Action
		failure error
		repos   sync.WaitGroup
		visits  errgroup.Group
	)
	collect := func(done []functions.Action, err error) {
		mu.Lock()
		defer mu.Unlock()
		actions, failure = append(actions, done...), errors.Join(failure, err)
	}
	visits.SetLimit(parallelVisits)
	for _, repo := range d.repos {
		repos.Go(func() { // side by side, so that a forge that hangs holds up no other's sweep
			swept, done, err := d.sweep(ctx, repo)
			collect(done, err)
			page, err := d.wishesOf(ctx, repo)
			collect(unreadable(page), err)
			for _, record := range d.inTurn(page.Records) {
				visits.Go(func() error {
					collect(d.tend(ctx, repo, record, swept), nil)
					return nil
				})
			}
		})
	}
	repos.Wait()
	_ = visits.Wait() // failures are actions
	return actions, failure
}

func (d *Driver) wishesOf(ctx context.Context, repo *repo) (record.Page[wish], error) {
	return d.wishes.List(ctx, record.Query{Where: map[string]string{"repo": repo.key.String()}})
}

func unreadable(page record.Page[wish]) (actions []functions.Action) {
	for _, record := range page.Unreadable {
		actions = append(actions, action(record.Key, "read", record))
	}
	return actions
}

// inTurn puts first the wishes that are due. Otherwise the order is random, so
// that ticks that run out of time do not always neglect the same ones.
func (d *Driver) inTurn(records []record.Record[wish]) []record.Record[wish] {
	rand.Shuffle(len(records), func(i, j int) { records[i], records[j] = records[j], records[i] })
	var due, others []record.Record[wish]
	for _, record := range records {
		if record.Value.due(d.options.Now()) {
			due = append(due, record)
		} else {
			others = append(others, record)
		}
	}
	return slices.Concat(due, others)
}

// tend looks before it locks, so that a wish at rest costs no write. Previews
// that are not expected to move are looked at only after a sweep, or once they expire.
func (d *Driver) tend(ctx context.Context, repo *repo, record record.Record[wish], swept bool) (actions []functions.Action) {
	defer d.survive(ctx, record.Key, &actions)
	now, glance := d.options.Now(), &visit{Driver: d, wish: record.Value, key: record.Key, repo: repo}
	if timeLeft(ctx) < minVisitTime {
		return nil
	}
	if !glance.due(now) && (swept || glance.has(provisioning, failed) || glance.expired(now)) {
		glance.observe(ctx)
	}
	if glance.due(now) || glance.reportDue() || glance.finished() || digest(glance.wish) != digest(record.Value) {
		return d.advance(ctx, record.Key)
	}
	return glance.actions
}
