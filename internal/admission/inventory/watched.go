package inventory

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/kube/watch"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/policies"
)

const (
	// toleratedOutage is how long a mirror is trusted after its watch starts to fail.
	toleratedOutage = 30 * time.Second
	// followInterval is how soon a reload's new kinds are watched. Until then they are read live.
	followInterval = 2 * time.Second
)

// Watched is a [policies.Cluster] that keeps what policies read in memory, by watches.
// Whatever it does not have, or cannot vouch for, it reads live.
type Watched struct {
	Live *Live
	Log  *slog.Logger

	mutex     sync.Mutex
	followed  map[string]*followed // by need
	snapshots map[string]snapshot  // by list of needs
}

// followed is one need's watches.
type followed struct {
	mirrors []*watch.Mirror[*unstructured.Unstructured]
	err     error // why there are none
	stop    context.CancelFunc
	// items spares objects that have not changed a second conversion.
	items map[*unstructured.Unstructured]policies.Item
}

type snapshot struct {
	revisions []uint64
	inventory *policies.Inventory
}

// Run watches whatever needs returns, and follows it as policies are reloaded, until ctx ends.
func (w *Watched) Run(ctx context.Context, needs func(context.Context) []policies.Need) error {
	var watches sync.WaitGroup
	defer watches.Wait()
	ticker := time.NewTicker(followInterval)
	defer ticker.Stop()
	for {
		w.follow(ctx, needs(ctx), &watches)
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
	}
}

func (w *Watched) follow(ctx context.Context, needs []policies.Need, watches *sync.WaitGroup) {
	w.mutex.Lock()
	before := w.followed
	w.mutex.Unlock()

	after, changed := map[string]*followed{}, false
	for _, need := range needs {
		f := before[need.String()]
		if f == nil || f.err != nil {
			f, changed = w.start(ctx, need, watches), true
		}
		after[need.String()] = f
	}
	for name, f := range before {
		if after[name] != f {
			f.stop()
		}
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.followed = after; changed || len(after) != len(before) {
		w.snapshots = map[string]snapshot{}
	}
}

func (w *Watched) start(ctx context.Context, need policies.Need, watches *sync.WaitGroup) *followed {
	f := new(followed)
	ctx, f.stop = context.WithCancel(ctx)
	resources, err := served(ctx, w.Live.Kube, need)
	f.err = err
	for _, resource := range resources {
		mirror := watch.NewMirror(kubeclient.For[*unstructured.Unstructured](w.Live.Kube, resource), watch.Options{Log: w.Log})
		f.mirrors = append(f.mirrors, mirror)
		watches.Go(func() { _ = mirror.Run(ctx) }) // it ends only with ctx
	}
	return f
}

func (f *followed) failure() error {
	if f == nil {
		return errors.New("it is not watched")
	}
	errs := []error{f.err}
	for _, mirror := range f.mirrors {
		errs = append(errs, mirror.Err(toleratedOutage))
	}
	return errors.Join(errs...)
}

// Err says which kinds are being read live, because their watches are not working.
func (w *Watched) Err() error {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	var errs []error
	for name, f := range w.followed {
		if err := f.failure(); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", name, err))
		}
	}
	return errors.Join(errs...)
}

// Namespace reads live on a miss, since an object may follow its namespace at once.
func (w *Watched) Namespace(ctx context.Context, name string) (map[string]any, error) {
	w.mutex.Lock()
	f := w.followed[Namespaces.String()]
	w.mutex.Unlock()
	if f.failure() == nil {
		if namespace, ok := f.mirrors[0].Get("", name); ok {
			return namespace.Object, nil
		}
	}
	return w.Live.Namespace(ctx, name)
}

// Inventory builds a new snapshot only after a change.
func (w *Watched) Inventory(ctx context.Context, needs []policies.Need) (*policies.Inventory, error) {
	if inventory, err := w.snapshot(needs); inventory != nil || err != nil {
		return inventory, err
	}
	return w.Live.Inventory(ctx, needs)
}

func (w *Watched) snapshot(needs []policies.Need) (*policies.Inventory, error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	var revisions []uint64
	for _, need := range needs {
		f := w.followed[need.String()]
		if f.failure() != nil {
			return nil, nil
		}
		for _, mirror := range f.mirrors {
			revisions = append(revisions, mirror.Revision())
		}
	}
	key := fmt.Sprint(needs)
	if last := w.snapshots[key]; slices.Equal(last.revisions, revisions) {
		return last.inventory, nil
	}
	var items []policies.Item
	for _, need := range needs {
		current, err := w.followed[need.String()].convert()
		if err != nil {
			return nil, err
		}
		items = append(items, current...)
	}
	w.snapshots[key] = snapshot{revisions, policies.NewInventory(items)}
	return w.snapshots[key].inventory, nil
}

func (f *followed) convert() (items []policies.Item, err error) {
	converted := make(map[*unstructured.Unstructured]policies.Item, len(f.items))
	for _, mirror := range f.mirrors {
		for _, object := range mirror.List() {
			item, known := f.items[object]
			if !known {
				if item, err = policies.NewItem(object.Object); err != nil {
					return nil, err
				}
			}
			converted[object], items = item, append(items, item)
		}
	}
	f.items = converted
	return items, nil
}
