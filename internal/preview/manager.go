// Package preview gives each pull request a namespace with its application
// in it, reports on it, and removes it.
//
// An environment in the cluster holds the wish: a plan to be present, or the
// environment to be gone. Provision and Teardown only change the wish. A pass
// then moves the cluster towards it, as far as it can without waiting, and any
// later pass, by any process, goes on from the record. A pass confirms the wish
// before and after each stage of writes, and every write can be repeated, so
// what a killed or frozen process leaves is put right by the next one.
package preview

import (
	"context"
	"time"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/preview/source"
	"postern.dev/postern/internal/preview/stack"
	"postern.dev/postern/internal/state/cache"
	"postern.dev/postern/internal/state/record"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/policies"
)

// Label holds the environment's id on its namespace and on each of its objects.
const Label = "postern.dev/environment"

// A Fetcher gets a blueprint's files from where they are kept.
type Fetcher interface {
	// Fetch gives the files of the request's commit. The request may lack the commit and the branch.
	Fetch(ctx context.Context, recipe blueprint.Blueprint, request blueprint.Request) (Checkout, error)
}

// A Checkout is one commit of the repository that holds a blueprint's path.
type Checkout struct {
	Tree *source.Tree
	// SHA and Branch are the pull request's. They fill in a request that has none.
	SHA, Branch string
	// Fork is true if the pull request comes from another repository.
	Fork bool
}

// Options are what a [Manager] works with.
type Options struct {
	Module naming.Module
	// Home keeps the records, and the environments whose blueprint names no cluster.
	Home *kubeclient.Client
	// Cluster gives the client of a named cluster, and Home for "".
	Cluster func(ctx context.Context, name string) (*kubeclient.Client, error)
	// Clusters are the names that Cluster knows.
	Clusters []string
	Grant    apply.Grant
	Stacks   *stack.Registry

	// Blueprints are by name. The one named "" serves requests that name none.
	Blueprints map[string]blueprint.Blueprint
	// Fetcher may be nil, and then every request must carry its files.
	Fetcher Fetcher
	// Policies gives what judges a plan, and the data that policies read of the plan's cluster.
	Policies func(ctx context.Context, cluster string) (*admission.Evaluator, policies.Cluster, error)

	// ReadyTimeout is how long after its write an object may still be on its way.
	ReadyTimeout time.Duration
	// Cache keeps a status for StatusMaxAge at most, and never past a write to its record.
	Cache        *cache.Cache
	StatusMaxAge time.Duration
	Now          func() time.Time
}

// A Manager does all that can be done to environments. It holds no state, so
// any number of them may share a cluster.
type Manager struct {
	options Options
	records *record.Store[environment]
	plans   *record.Chunks
	locks   *record.Locks
}

// NewManager makes a manager. It does not connect.
func NewManager(options Options) *Manager {
	return &Manager{
		options: options,
		records: record.NewStore(options.Home, options.Module, record.Kind[environment]{Name: "environment", Format: recordFormat, Index: environment.index, Valid: environment.sound}),
		plans:   record.NewChunks(options.Home, options.Module, "plan"),
		locks:   record.NewLocks(options.Home, options.Module),
	}
}

func (m *Manager) now() time.Time { return m.options.Now().UTC().Truncate(time.Millisecond) }

// A site is where one environment lives.
type site struct {
	client  *kubeclient.Client
	owner   apply.Owner
	applier *apply.Applier
}

func (m *Manager) site(ctx context.Context, id, cluster string) (site, error) {
	client, err := m.options.Cluster(ctx, cluster)
	if err != nil {
		return site{}, err
	}
	owner := m.owner(id)
	return site{client: client, owner: owner, applier: apply.New(client, owner)}, nil
}

func (m *Manager) owner(id string) apply.Owner {
	labels := m.options.Module.Labels()
	labels[Label] = id
	return apply.Owner{Manager: string(m.options.Module) + "/" + id, Labels: labels}
}

// sparing gives a context that ends early enough for its caller to record
// what was done and to answer.
func sparing(ctx context.Context) (context.Context, context.CancelFunc) {
	deadline, bounded := ctx.Deadline()
	if !bounded {
		return context.WithCancel(ctx)
	}
	return context.WithDeadline(ctx, deadline.Add(-min(3*time.Second, time.Until(deadline)/4)))
}
