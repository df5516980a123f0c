package preview

import (
	"cmp"
	"context"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/config/memory"
	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/preview/source"
	"postern.dev/postern/internal/preview/source/chartrepo"
	"postern.dev/postern/internal/preview/stack"
	"postern.dev/postern/internal/state/cache"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/policies"
)

// Label holds the environment's id on its namespace and on each of its objects.
const Label = "postern.dev/environment"

// replyReserve is how much of a call's deadline is kept for saving progress and answering.
const replyReserve = 3 * time.Second

// planMemory is shared by all that this process plans and applies.
var planMemory = sync.OnceValue(func() *memory.Budget { return memory.NewBudget(memory.ForPlans(), 2<<20) })

// withMemory lets the work under a context reserve memory for manifests, until it is released.
func withMemory(ctx context.Context) (_ context.Context, release func()) {
	return planMemory().Attach(ctx)
}

// A Fetcher gets a blueprint's files from where they are kept.
type Fetcher interface {
	// Fetch gives the files of the request's commit. The request may lack the commit and the branch.
	Fetch(context.Context, blueprint.Blueprint, blueprint.Request) (Checkout, error)
}

// A Checkout is one commit of the repository that holds a blueprint's path.
type Checkout struct {
	Tree *source.Tree
	// SHA and Branch are the pull request's. They fill in a request that has none.
	SHA, Branch string
	// Fork is true if the pull request comes from another repository.
	Fork bool
	// DependsOn holds the pull requests that its description names. It fills in a request that names none.
	DependsOn []string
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
	// Charts fetches the charts that blueprints allow. If it is nil, no repository's password can be read.
	Charts *chartrepo.Fetcher
	// Policies gives the evaluator that checks a plan, and the data that policies read of the plan's cluster.
	Policies func(ctx context.Context, cluster string) (*admission.Evaluator, policies.Cluster, error)

	// WaitingPage gives the address at which the default cluster's ingress controller reaches the waiting page. It may be nil.
	WaitingPage func(context.Context) (netip.AddrPort, error)

	// ReadyTimeout is how long after its apply an object may take to become ready.
	ReadyTimeout time.Duration
	// Cache keeps a status for StatusMaxAge at most, and never past a write to its record.
	Cache        *cache.Cache
	StatusMaxAge time.Duration
	Now          func() time.Time
	// AuditLog gets a line for each change that no caller of the API asked for. It may be nil.
	AuditLog *slog.Logger
}

// A Manager is the way in to environments. It holds no state, so any number of them may share a cluster.
type Manager struct {
	store      *store
	stacks     *stack.Registry
	planner    *planner
	reconciler *reconciler
	reporter   *reporter
	sightings  sightings

	waitingPage func(context.Context) (netip.AddrPort, error)
	blueprints  *atomic.Pointer[map[string]blueprint.Blueprint]
}

// SetBlueprints replaces [Options.Blueprints] for the calls that begin from now on.
func (m *Manager) SetBlueprints(blueprints map[string]blueprint.Blueprint) {
	m.blueprints.Store(&blueprints)
}

// NewManager makes a manager. It does not connect.
func NewManager(o Options) *Manager {
	now := func() time.Time { return o.Now().UTC().Truncate(time.Millisecond) }
	store := newStore(o.Home, o.Module, now)
	store.auditLog = o.AuditLog
	clusters := clusters{module: o.Module, names: o.Clusters, client: o.Cluster}
	secrets := secretCopier{client: o.Home, namespace: o.Module.SystemNamespace()}
	assessor := assessor{readyTimeout: o.ReadyTimeout, now: now}
	blueprints := new(atomic.Pointer[map[string]blueprint.Blueprint])
	blueprints.Store(&o.Blueprints)
	currentBlueprints := func() map[string]blueprint.Blueprint { return *blueprints.Load() }
	reporter := &reporter{store: store, clusters: clusters, stacks: o.Stacks, assessor: assessor, cache: o.Cache, maxAge: o.StatusMaxAge}

	return &Manager{
		blueprints: blueprints,
		store:      store,
		stacks:     o.Stacks,
		planner: &planner{
			store: store, clusters: clusters, stacks: o.Stacks, secrets: secrets,
			blueprints: currentBlueprints, linker: linker{reporter: reporter, blueprints: currentBlueprints},
			fetcher: o.Fetcher, charts: cmp.Or(o.Charts, &chartrepo.Fetcher{}), policies: o.Policies, now: now,
		},
		reconciler: &reconciler{
			store: store, clusters: clusters, stacks: o.Stacks, secrets: secrets, assessor: assessor, grant: o.Grant, now: now,
		},
		reporter: reporter,

		waitingPage: o.WaitingPage,
	}
}
