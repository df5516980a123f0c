package watch

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"postern.dev/postern/kubeclient"
)

// A Cache keeps a collection in memory by a watch. It reads from the cluster
// whenever memory cannot be trusted: before the first list, which includes a
// cache that is never run, and once the watch has been failing for too long.
//
// Its objects are shared: copy before editing.
type Cache[T metav1.Object] struct {
	collection kubeclient.Collection[T]
	tolerance  time.Duration

	mu           sync.RWMutex
	objects      map[types.NamespacedName]T
	revision     uint64
	listed       bool
	failure      error
	failingSince time.Time
}

// NewCache makes an empty cache, which answers from memory until its watch has been failing for as long as tolerance.
func NewCache[T metav1.Object](collection kubeclient.Collection[T], tolerance time.Duration) *Cache[T] {
	return &Cache[T]{collection: collection, tolerance: tolerance, objects: map[types.NamespacedName]T{}}
}

// Run fills the cache and keeps it fresh until ctx ends. Call it once, with no selector in the options.
func (c *Cache[T]) Run(ctx context.Context, options Options) {
	observe := options.Observe
	options.Observe = func(state State, err error) {
		c.observe(state, err)
		if observe != nil {
			observe(state, err)
		}
	}
	_ = Follow(ctx, c.collection, options, c.apply)
}

// Get finds one object. It checks a miss with the cluster, since the object may be very new.
func (c *Cache[T]) Get(ctx context.Context, namespace, name string) (T, error) {
	c.mu.RLock()
	object, found := c.objects[types.NamespacedName{Namespace: namespace, Name: name}]
	c.mu.RUnlock()

	if found && c.Err() == nil {
		return object, nil
	}
	return c.in(namespace).Get(ctx, name)
}

// List gives the objects of one namespace, or the whole collection for "", by namespace and name.
func (c *Cache[T]) List(ctx context.Context, namespace string) ([]T, error) {
	if c.Err() != nil {
		return c.in(namespace).Collect(ctx, kubeclient.ListOptions{})
	}

	c.mu.RLock()
	objects := slices.Collect(maps.Values(c.objects))
	c.mu.RUnlock()

	objects = slices.DeleteFunc(objects, func(object T) bool { return namespace != "" && object.GetNamespace() != namespace })
	slices.SortFunc(objects, func(a, b T) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return objects, nil
}

// Revision grows with each change in memory. While [Cache.Err] is nil, what
// was derived from the cache can be kept for as long as this stays the same.
func (c *Cache[T]) Revision() uint64 {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.revision
}

// Listed reports whether the first list is in.
func (c *Cache[T]) Listed() bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.listed
}

// Err says why reads go to the cluster. It is nil while they are answered from memory.
func (c *Cache[T]) Err() error {
	c.mu.RLock()
	defer c.mu.RUnlock()

	plural := c.collection.Resource().Plural
	switch {
	case !c.listed && c.failure != nil:
		return fmt.Errorf("cannot list %s: %w", plural, c.failure)
	case !c.listed:
		return fmt.Errorf("%s have not been listed yet", plural)
	case c.failure != nil && time.Since(c.failingSince) >= c.tolerance:
		return fmt.Errorf("the watch on %s has been failing for %s: %w", plural, time.Since(c.failingSince).Round(time.Second), c.failure)
	}
	return nil
}

func (c *Cache[T]) in(namespace string) kubeclient.Collection[T] {
	if namespace == "" {
		return c.collection
	}
	return c.collection.In(namespace)
}

func (c *Cache[T]) apply(change Change[T]) {
	c.mu.Lock()
	defer c.mu.Unlock()

	c.revision++
	if change.Type == Deleted {
		delete(c.objects, keyOf(change.Object))
	} else {
		c.objects[keyOf(change.Object)] = change.Object
	}
}

func (c *Cache[T]) observe(state State, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()

	if err != nil && c.failure == nil {
		c.failingSince = time.Now()
	}
	c.failure = err
	c.listed = c.listed || state == Listed
}
