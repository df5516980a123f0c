package watch

import (
	"cmp"
	"context"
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
	*Health
	collection kubeclient.Collection[T]

	mu      sync.RWMutex
	objects map[types.NamespacedName]T
}

// NewCache makes an empty cache, which answers from memory until its watch has been failing for as long as tolerance.
func NewCache[T metav1.Object](collection kubeclient.Collection[T], tolerance time.Duration) *Cache[T] {
	return &Cache[T]{Health: NewHealth(collection.Resource(), tolerance), collection: collection, objects: map[types.NamespacedName]T{}}
}

// Run fills the cache and keeps it fresh until ctx ends. Call it once, with no selector in the options.
func (c *Cache[T]) Run(ctx context.Context, options Options) {
	observe := options.Observe
	options.Observe = func(state State, err error) {
		c.Observe(state, err)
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

func (c *Cache[T]) in(namespace string) kubeclient.Collection[T] {
	if namespace == "" {
		return c.collection
	}
	return c.collection.In(namespace)
}

func (c *Cache[T]) apply(change Change[T]) {
	c.mu.Lock()
	defer c.mu.Unlock()

	if change.Type == Deleted {
		delete(c.objects, keyOf(change.Object))
	} else {
		c.objects[keyOf(change.Object)] = change.Object
	}
}
