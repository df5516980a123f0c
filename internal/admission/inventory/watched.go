package inventory

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"

	"postern.dev/postern/internal/kube/watch"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/policies"
)

const (
	// toleratedOutage is how long a cache is trusted after its watch starts to fail.
	toleratedOutage = 30 * time.Second
	// updateInterval is how soon the kinds that reloaded policies need are watched. Until then they are read live.
	updateInterval = 2 * time.Second
)

// Watched is a [policies.Cluster] that keeps what policies read in memory, by watches.
// What is not watched, or whose watch is failing, it reads from Live.
type Watched struct {
	Live *Live
	Log  *slog.Logger

	mutex     sync.Mutex
	watches   map[string]*needWatch // by need; replaced and never edited
	snapshots map[string]snapshot   // by list of needs
	// starting is the need whose kinds are being looked up, which takes as long as the apiserver does.
	starting string
}

// A needWatch has a cache for each of a need's kinds that the cluster serves.
type needWatch struct {
	caches   []*watch.Cache[*unstructured.Unstructured]
	startErr error
	stop     context.CancelFunc
	// converted spares objects that have not changed a second conversion.
	converted map[*unstructured.Unstructured]policies.Item
}

// A snapshot is an inventory, with the sum of its caches' revisions. That sum grows with every change.
type snapshot struct {
	revision  uint64
	inventory *policies.Inventory
}

// Run watches whatever needs returns, which changes as policies are reloaded, until ctx ends.
func (w *Watched) Run(ctx context.Context, needs func(context.Context) []policies.Need) error {
	var running sync.WaitGroup
	wait.UntilWithContext(ctx, func(ctx context.Context) { w.update(ctx, needs(ctx), &running) }, updateInterval)
	running.Wait()
	return nil
}

// update starts the watches that are missing or could not start before, and stops those that are no longer needed.
func (w *Watched) update(ctx context.Context, needs []policies.Need, running *sync.WaitGroup) {
	before := w.watches // only this method writes it, so reading needs no lock
	after := map[string]*needWatch{}
	for _, need := range needs {
		current := before[need.String()]
		if current == nil || current.startErr != nil {
			w.setStarting(need.String())
			current = w.start(ctx, need, running)
			w.setStarting("")
		}
		after[need.String()] = current
	}
	for name, old := range before {
		if after[name] != old {
			old.stop()
		}
	}

	w.mutex.Lock()
	defer w.mutex.Unlock()
	if !maps.Equal(before, after) {
		w.watches = after
		w.snapshots = map[string]snapshot{}
	}
}

func (w *Watched) setStarting(need string) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.starting = need
}

func (w *Watched) start(ctx context.Context, need policies.Need, running *sync.WaitGroup) *needWatch {
	ctx, stop := context.WithCancel(ctx)
	resources, err := served(ctx, w.Live.Kube, need)
	started := &needWatch{startErr: err, stop: stop}
	for _, resource := range resources {
		cache := watch.NewCache(kubeclient.For[*unstructured.Unstructured](w.Live.Kube, resource), toleratedOutage)
		started.caches = append(started.caches, cache)
		running.Go(func() { cache.Run(ctx, watch.Options{Log: w.Log}) })
	}
	return started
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

// Namespace asks the cluster for one that is not in memory, since it may have just been created.
func (w *Watched) Namespace(ctx context.Context, name string) (map[string]any, error) {
	w.mutex.Lock()
	current := w.watches[Namespaces.String()]
	w.mutex.Unlock()
	if current == nil || current.err() != nil {
		return w.Live.Namespace(ctx, name)
	}

	namespace, err := current.caches[0].Get(ctx, "", name)
	if err != nil {
		return nil, ignoreNotFound(err)
	}
	return namespace.Object, nil
}

// Inventory builds a new one only after a change.
func (w *Watched) Inventory(ctx context.Context, needs []policies.Need) (*policies.Inventory, error) {
	if len(needs) == 0 {
		return nil, errUndeclared
	}
	inventory, err := w.fromMemory(ctx, needs)
	if inventory == nil && err == nil {
		return w.Live.Inventory(ctx, needs)
	}
	return inventory, err
}

// fromMemory gives nil unless each need has a working watch.
func (w *Watched) fromMemory(ctx context.Context, needs []policies.Need) (*policies.Inventory, error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()

	var revision uint64
	for _, need := range needs {
		current := w.watches[need.String()]
		if current == nil || current.err() != nil {
			return nil, nil
		}
		for _, cache := range current.caches {
			revision += cache.Revision()
		}
	}
	key := fmt.Sprint(needs)
	if last, ok := w.snapshots[key]; ok && last.revision == revision {
		return last.inventory, nil
	}

	var items []policies.Item
	for _, need := range needs {
		more, err := w.watches[need.String()].items(ctx)
		if err != nil {
			return nil, err
		}
		items = append(items, more...)
	}
	w.snapshots[key] = snapshot{revision, policies.NewInventory(items)}
	return w.snapshots[key].inventory, nil
}

func (n *needWatch) err() error {
	err := n.startErr
	for _, cache := range n.caches {
		err = errors.Join(err, cache.Err())
	}
	return err
}

func (n *needWatch) items(ctx context.Context) ([]policies.Item, error) {
	var items []policies.Item
	converted := make(map[*unstructured.Unstructured]policies.Item, len(n.converted))
	for _, cache := range n.caches {
		objects, err := cache.List(ctx, "")
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			item, known := n.converted[object]
			if !known {
				if item, err = policies.NewItem(object.Object); err != nil {
					return nil, err
				}
			}
			converted[object] = item
			items = append(items, item)
		}
	}
	n.converted = converted
	return items, nil
}
