package stored

import (
	"context"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/kube/watch"
	"postern.dev/postern/kubeclient"
)

// definitionsKey stands for the definitions among the keys of collections.
const definitionsKey = "definitions"

// changes says which collections to list again. Its watches carry only metadata, and keep no policy,
// so that a server and a process that cannot watch read the cluster in the same way.
type changes struct {
	watching atomic.Bool

	mu      sync.Mutex
	changed map[string]bool
	// start begins a watch, and stops has the function that ends each.
	start func(key string, resource kubeclient.Resource, c collection) context.CancelFunc
	stops map[string]context.CancelFunc
}

// Watch has [Source.Read] see each change at once, until ctx ends.
func (s *Source) Watch(ctx context.Context) {
	var watches sync.WaitGroup
	defer watches.Wait()

	start := func(key string, resource kubeclient.Resource, c collection) context.CancelFunc {
		ctx, stop := context.WithCancel(ctx)
		objects := kubeclient.For[*metav1.PartialObjectMetadata](s.Client, resource).In(c.namespace)
		options := watch.Options{LabelSelector: c.selector, Observe: func(state watch.State, err error) {
			// A new list may have missed a deletion. After a failure, reading is what reports it.
			if state == watch.Listed || err != nil {
				s.changes.mark(key)
			}
		}}
		watches.Go(func() {
			_ = watch.Follow(ctx, objects, options, func(watch.Change[*metav1.PartialObjectMetadata]) { s.changes.mark(key) })
		})
		return stop
	}
	stop := start(definitionsKey, kubeclient.CustomResourceDefinitions, collection{})
	defer stop()

	s.changes.setStart(start)
	defer s.changes.setStart(nil)
	<-ctx.Done()
}

func (c *changes) setStart(start func(string, kubeclient.Resource, collection) context.CancelFunc) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.start, c.stops = start, nil
	c.watching.Store(start != nil)
}

// follow watches the collections that have been listed, and no others.
func (c *changes) follow(collections []collection, lists map[string]list) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.start == nil {
		return
	}

	stops := map[string]context.CancelFunc{}
	for _, wanted := range collections {
		key := wanted.key()
		if stop, isWatched := c.stops[key]; isWatched {
			stops[key] = stop
			delete(c.stops, key)
		} else if l, isListed := lists[key]; isListed {
			stops[key] = c.start(key, l.Resource, wanted)
		}
	}
	for _, stop := range c.stops {
		stop()
	}
	c.stops = stops
}

func (c *changes) mark(keys ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.changed == nil {
		c.changed = map[string]bool{}
	}
	for _, key := range keys {
		c.changed[key] = true
	}
}

func (c *changes) take() map[string]bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	changed := c.changed
	c.changed = nil
	return changed
}
