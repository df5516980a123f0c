package inventory

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"postern.dev/postern/internal/kube/watch"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/policies"
)

const (
	// toleratedOutage is how long memory is trusted after its watch starts to fail.
	toleratedOutage = 30 * time.Second
	// updateInterval is how soon the kinds that reloaded policies need are watched. Until then they are read live.
	updateInterval = 2 * time.Second
)

// Watched is a [policies.Cluster] that keeps what policies read in memory, by watches.
// What is not watched, or whose watch is failing, it reads from Live.
type Watched struct {
	Live *Live
	Log  *slog.Logger

	// kinds has one watch for each, however many needs name it. Only Run uses it.
	kinds map[kubeclient.Resource]*kindWatch
	joins joins

	mutex   sync.Mutex
	watches map[string]*needWatch // by need; replaced and never edited
	// starting is the need whose kinds are being looked up, which takes as long as the apiserver does.
	starting string
}

// A needWatch has a watch for each of a need's kinds that the cluster serves.
type needWatch struct {
	kinds    []*kindWatch
	startErr error
}

// A kindWatch keeps a snapshot of one kind up to date.
type kindWatch struct {
	health   *watch.Health
	snapshot atomic.Pointer[policies.Inventory]
	tried    chan struct{} // closed once the first list has come or failed
	stop     context.CancelFunc
}

// Run watches whatever needs returns, which changes as policies are reloaded, until ctx ends.
func (w *Watched) Run(ctx context.Context, needs func(context.Context) []policies.Need) error {
	var running sync.WaitGroup
	w.kinds = map[kubeclient.Resource]*kindWatch{}
	wait.UntilWithContext(ctx, func(ctx context.Context) { w.update(ctx, needs(ctx), &running) }, updateInterval)
	running.Wait()
	return nil
}

// update starts the watches that are missing or could not start before, and stops those that are no longer needed.
func (w *Watched) update(ctx context.Context, needs []policies.Need, running *sync.WaitGroup) {
	before := w.watches // only this method writes it, so reading needs no lock
	after := map[string]*needWatch{}
	var needed []*kindWatch
	for _, need := range needs {
		current := before[need.String()]
		if current == nil || current.startErr != nil {
			w.setStarting(need.String())
			current = w.start(ctx, need, running)
			w.setStarting("")
		}
		after[need.String()] = current
		needed = append(needed, current.kinds...)
	}
	for resource, old := range w.kinds {
		if !slices.Contains(needed, old) {
			old.stop()
			delete(w.kinds, resource)
		}
	}

	w.mutex.Lock()
	defer w.mutex.Unlock()
	if !maps.Equal(before, after) {
		w.watches = after
		w.joins.forget()
	}
}

func (w *Watched) setStarting(need string) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.starting = need
}

func (w *Watched) start(ctx context.Context, need policies.Need, running *sync.WaitGroup) *needWatch {
	resources, err := served(ctx, w.Live.Kube, need)
	started := &needWatch{startErr: err}
	for _, resource := range resources {
		if w.kinds[resource] == nil {
			w.kinds[resource] = w.startKind(ctx, resource, running)
		}
		started.kinds = append(started.kinds, w.kinds[resource])
	}
	return started
}

func (w *Watched) startKind(ctx context.Context, resource kubeclient.Resource, running *sync.WaitGroup) *kindWatch {
	ctx, stop := context.WithCancel(ctx)
	k := &kindWatch{health: watch.NewHealth(resource, toleratedOutage), tried: make(chan struct{}), stop: stop}
	k.snapshot.Store(new(policies.Inventory))
	noteTried := sync.OnceFunc(func() { close(k.tried) })
	options := watch.Options{Log: w.Log, Observe: func(state watch.State, err error) {
		k.health.Observe(state, err)
		noteTried()
	}}

	running.Go(func() {
		defer noteTried()
		_ = watch.Follow(ctx, kubeclient.For[*rawObject](w.Live.Kube, resource), options, func(change watch.Change[*rawObject]) {
			item := change.Object.item(resource.GroupVersionKind())
			if change.Type == watch.Deleted {
				k.snapshot.Store(k.snapshot.Load().Without(item))
			} else {
				k.snapshot.Store(k.snapshot.Load().With(item))
			}
		})
	})
	return k
}

// Err says which kinds are being read live, because their watches are not working.
func (w *Watched) Err() error {
	w.mutex.Lock()
	defer w.mutex.Unlock()

	var errs []error
	if w.starting != "" && w.watches[w.starting] == nil {
		errs = append(errs, fmt.Errorf("%s: the apiserver has not yet said whether it serves them", w.starting))
	}
	for name, current := range w.watches {
		if err := current.err(); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", name, err))
		}
	}
	return errors.Join(errs...)
}

// watchOf gives nil for a need that is not watched.
func (w *Watched) watchOf(need policies.Need) *needWatch {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.watches[need.String()]
}

// Namespace asks the cluster for one that is not in memory, since it may have just been created.
func (w *Watched) Namespace(ctx context.Context, name string) (map[string]any, error) {
	current := w.watchOf(Namespaces)
	if current == nil || current.err() != nil {
		return w.Live.Namespace(ctx, name)
	}
	if item := current.kinds[0].snapshot.Load().Group(Namespaces[0], "").Item(name); item != nil {
		return item.Object()
	}
	uncached := &Live{Kube: w.Live.Kube}
	return uncached.Namespace(ctx, name)
}

// Inventory waits for a first list that is under way, since a list of its own would end no sooner.
func (w *Watched) Inventory(ctx context.Context, needs []policies.Need) (*policies.Inventory, error) {
	if len(needs) == 0 {
		return nil, errUndeclared
	}
	var kinds []*kindWatch
	for _, need := range needs {
		current := w.watchOf(need)
		if current == nil {
			return w.Live.Inventory(ctx, needs)
		}
		if err := current.awaitFirstList(ctx); err != nil {
			return nil, fmt.Errorf("wait for the first list of %s: %w", need, err)
		}
		if current.err() != nil {
			return w.Live.Inventory(ctx, needs)
		}
		kinds = append(kinds, current.kinds...)
	}

	var parts []*policies.Inventory
	for i, kind := range kinds {
		if !slices.Contains(kinds[:i], kind) { // two needs may name one kind
			parts = append(parts, kind.snapshot.Load())
		}
	}
	return w.joins.of(needs, parts...), nil
}

func (n *needWatch) awaitFirstList(ctx context.Context) error {
	for _, kind := range n.kinds {
		if kind.health.Listed() {
			continue
		}
		select {
		case <-kind.tried:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

func (n *needWatch) err() error {
	err := n.startErr
	for _, kind := range n.kinds {
		err = errors.Join(err, kind.health.Err())
	}
	return err
}
