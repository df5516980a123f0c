package events

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"postern.dev/postern/internal/naming"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/preview/forge"
	"postern.dev/postern/internal/state/record"
	"postern.dev/postern/kubeclient"
)

const (
	// maxParallel is small, since each reconcile may hold a repo's archive in memory.
	maxParallel = 4
	// A pull request that does not fit in the queue is still stored, and the next tick finds it.
	queueLength = 1024
)

// Options are what a [Driver] works with.
type Options struct {
	Module       naming.Module
	Kube         *kubeclient.Client
	Environments *preview.Manager
	// Forges has a client for each forge that a blueprint names.
	Forges     map[string]*forge.Client
	Blueprints map[string]blueprint.Blueprint
	// PolicyRevision changes whenever the policies that judge a plan do.
	PolicyRevision func(context.Context) (string, error)
	// SweepInterval is the least time between two listings of a repo's pull requests.
	SweepInterval time.Duration
	// ConsoleURL is "" if there is no console to link to.
	ConsoleURL string
	// ReadOnly keeps the driver from writing to any forge, and so from taking commands, which it could not answer.
	ReadOnly bool
	Log      *slog.Logger
	Now      func() time.Time
}

// A Driver keeps environments in step with pull requests. Its state is in the
// cluster, so any number of them may share one.
type Driver struct {
	options      Options
	currentRepos atomic.Pointer[map[repoKey]*repo]
	records      *record.Store[pullRecord]
	sweeps       *record.Store[time.Time]
	locks        *record.Locks

	// queue takes work to Run, while running is true.
	queue   chan func(context.Context)
	running atomic.Bool
}

// NewDriver makes a driver. It does not connect.
func NewDriver(options Options) *Driver {
	d := &Driver{
		options: options,
		records: record.NewStore(options.Kube, options.Module, pullRecordKind),
		sweeps:  record.NewStore(options.Kube, options.Module, record.Kind[time.Time]{Name: "sweep", Format: 1}),
		locks:   record.NewLocks(options.Kube, options.Module),
		queue:   make(chan func(context.Context), queueLength),
	}
	d.SetBlueprints(options.Blueprints)
	return d
}

// SetBlueprints replaces [Options.Blueprints] for the reconciles that begin from now on.
func (d *Driver) SetBlueprints(blueprints map[string]blueprint.Blueprint) {
	repos := reposOf(blueprints, d.options.Forges)
	d.currentRepos.Store(&repos)
}

func (d *Driver) repos() map[repoKey]*repo { return *d.currentRepos.Load() }

// Run reconciles pull requests in the background until ctx ends, so that a delivery
// can be answered at once. It is only for a process that keeps running between calls.
func (d *Driver) Run(ctx context.Context) error {
	d.running.Store(true)
	defer d.running.Store(false)
	var workers sync.WaitGroup
	for range maxParallel {
		workers.Go(func() {
			for {
				select {
				case <-ctx.Done():
					return
				case work := <-d.queue:
					work(ctx)
				}
			}
		})
	}
	workers.Wait()
	return nil
}

// markChanged raises a record's generation, creating the record if need be. That says nothing
// about what changed, which is why deliveries may come twice, late or in any order.
func (d *Driver) markChanged(ctx context.Context, repo *repo, number int) error {
	_, err := d.records.Update(ctx, repo.key.recordKey(number), func(stored *record.Record[pullRecord]) error {
		stored.Value.Repo, stored.Value.Number = repo.key, number
		stored.Value.Generation++
		stored.Value.Retry = backoff{}
		return nil
	})
	return err
}

func (d *Driver) listRecords(ctx context.Context, repo *repo) (record.Page[pullRecord], error) {
	return d.records.List(ctx, record.Query{Where: map[string]string{"repo": repo.key.String()}})
}

// startReconcile hands a pull request to Run. Without Run, it reconciles here, for as long as the call's deadline allows.
func (d *Driver) startReconcile(ctx context.Context, repo *repo, number int) {
	work := func(ctx context.Context) {
		for _, done := range d.reconcile(ctx, repo, repo.key.recordKey(number)) {
			if done.Error != "" {
				d.options.Log.WarnContext(ctx, "pull request left for tick", "subject", done.Subject, "action", done.Action, "error", done.Error)
			} else {
				d.options.Log.InfoContext(ctx, "pull request", "subject", done.Subject, "action", done.Action)
			}
		}
	}
	if !d.running.Load() {
		work(ctx)
		return
	}
	select {
	case d.queue <- work:
	default:
	}
}
