package events

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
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
	// Each visit may hold a repo's archive in memory.
	parallelVisits = 4
	// What does not fit is still stored, and tick finds it.
	queueLength = 1024
)

// Options are what a [Driver] works with.
type Options struct {
	Module       naming.Module
	Kube         *kubeclient.Client
	Environments *preview.Manager
	// Forges has each one that a blueprint names.
	Forges     map[string]*forge.Client
	Blueprints map[string]blueprint.Blueprint
	// PolicyRevision changes whenever the policies that judge a plan do.
	PolicyRevision func(context.Context) (string, error)
	// SweepInterval is the least time between two listings of a repo's pull requests.
	SweepInterval time.Duration
	Log           *slog.Logger
	Now           func() time.Time
}

// A Driver keeps environments in step with pull requests. Its state is in the
// cluster, so any number of them may share one.
type Driver struct {
	options Options
	repos   map[repoKey]*repo
	wishes  *record.Store[wish]
	sweeps  *record.Store[time.Time]
	locks   *record.Locks

	// queue holds the keys of wishes that are stored and should not wait for a tick.
	queue   chan string
	running atomic.Bool
}

// NewDriver makes a driver. It does not connect.
func NewDriver(options Options) *Driver {
	return &Driver{
		options: options,
		repos:   reposOf(options),
		wishes:  record.NewStore(options.Kube, options.Module, wishKind()),
		sweeps:  record.NewStore(options.Kube, options.Module, record.Kind[time.Time]{Name: "sweep", Format: 1}),
		locks:   record.NewLocks(options.Kube, options.Module),
		queue:   make(chan string, queueLength),
	}
}

// Run visits wishes as they are stored, until ctx ends. It is for a process
// that lives on between calls, and lets a delivery be answered at once.
func (d *Driver) Run(ctx context.Context) error {
	d.running.Store(true)
	defer d.running.Store(false)
	var workers sync.WaitGroup
	for range parallelVisits {
		workers.Go(func() {
			for {
				select {
				case <-ctx.Done():
					return
				case key := <-d.queue:
					d.advanceAndLog(ctx, key)
				}
			}
		})
	}
	workers.Wait()
	return nil
}

// start hands a stored wish to Run, or without that takes it as far as the call's time allows.
func (d *Driver) start(ctx context.Context, key string) {
	if !d.running.Load() {
		d.advanceAndLog(ctx, key)
		return
	}
	select {
	case d.queue <- key:
	default:
	}
}

func (d *Driver) advanceAndLog(ctx context.Context, key string) {
	for _, action := range d.advance(ctx, key) {
		if action.Error != "" {
			d.options.Log.WarnContext(ctx, "pull request left for tick", "subject", action.Subject, "action", action.Action, "error", action.Error)
		} else {
			d.options.Log.InfoContext(ctx, "pull request", "subject", action.Subject, "action", action.Action)
		}
	}
}

// A repoKey is in lower case, since forges ignore a repo's.
type repoKey struct {
	Forge string `json:"forge"`
	Name  string `json:"name"`
}

func keyOf(forge, name string) repoKey { return repoKey{Forge: forge, Name: strings.ToLower(name)} }

func (k repoKey) String() string { return k.Forge + ":" + k.Name }

// A repo is one that blueprints name.
type repo struct {
	key     repoKey
	name    string
	forge   *forge.Client
	recipes []recipe
	// rules changes whenever one of the recipes does.
	rules string
}

type recipe struct {
	Name string
	blueprint.Blueprint
}

func (r recipe) environmentID(number int) string {
	return blueprint.Request{Blueprint: r.Name, Repo: r.Repo, PR: number}.ID()
}

func (r recipe) skips(pull forge.PullRequest) string {
	return r.PullRequests.Skips(pull.BaseBranch, pull.Labels, pull.Draft)
}

func reposOf(options Options) map[repoKey]*repo {
	repos := map[repoKey]*repo{}
	for _, name := range slices.Sorted(maps.Keys(options.Blueprints)) {
		b := options.Blueprints[name]
		if b.Forge == "" {
			continue
		}
		key := keyOf(b.Forge, b.Repo)
		if repos[key] == nil {
			repos[key] = &repo{key: key, name: b.Repo, forge: options.Forges[b.Forge]}
		}
		r := repos[key]
		r.recipes = append(r.recipes, recipe{Name: name, Blueprint: b})
		r.rules = digest(r.recipes)
	}
	return repos
}

func (r *repo) waitsFor(check string) bool {
	return check != "" && slices.ContainsFunc(r.recipes, func(b recipe) bool { return b.PullRequests.WaitForCheck == check })
}

// considers reports whether a blueprint might deploy a pull request, judging by what a listing says of it.
func (r *repo) considers(pull forge.PullRequest) bool {
	return slices.ContainsFunc(r.recipes, func(b recipe) bool { return b.skips(pull) == "" })
}
