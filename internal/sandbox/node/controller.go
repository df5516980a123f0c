package node

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"postern.dev/postern/internal/kube/watch"
	"postern.dev/postern/kubeclient"
)

const (
	workersPerKind = 16
	retryPause     = time.Second
)

// errBlocked asks for another look soon, because the object waits for something that is not watched.
var errBlocked = errors.New("waiting for another object")

type reconciler[T metav1.Object] func(context.Context, T, annotations) error

// A controller reconciles each object of one kind whenever it changes, and never twice at once.
type controller[T metav1.Object] struct {
	node       *Node
	collection kubeclient.Collection[T]
	wanted     func(T) bool
	reconcile  reconciler[T]

	slots   chan struct{}
	mu      sync.Mutex
	objects map[types.NamespacedName]T
	dirty   map[types.NamespacedName]bool // the objects that have a worker; true if changed since it last looked
}

func newController[T metav1.Object](n *Node, c kubeclient.Collection[T], wanted func(T) bool, reconcile reconciler[T]) *controller[T] {
	return &controller[T]{
		node: n, collection: c, wanted: wanted, reconcile: reconcile, slots: make(chan struct{}, workersPerKind),
		objects: map[types.NamespacedName]T{}, dirty: map[types.NamespacedName]bool{},
	}
}

func (c *controller[T]) follow(ctx context.Context) {
	_ = watch.Follow(ctx, c.collection, watch.Options{}, func(change watch.Change[T]) { // ends only with ctx
		key := types.NamespacedName{Namespace: change.Object.GetNamespace(), Name: change.Object.GetName()}
		c.mu.Lock()
		defer c.mu.Unlock()
		if change.Type == watch.Deleted || c.wanted != nil && !c.wanted(change.Object) {
			delete(c.objects, key)
			return
		}
		c.objects[key] = change.Object
		c.enqueue(ctx, key)
	})
}

// resync reconciles all of a namespace's objects again, since its annotations apply to them.
func (c *controller[T]) resync(ctx context.Context, namespace string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key := range c.objects {
		if key.Namespace == namespace {
			c.enqueue(ctx, key)
		}
	}
}

// enqueue marks an object as changed, and starts a worker for it unless one runs. The caller holds c.mu.
func (c *controller[T]) enqueue(ctx context.Context, key types.NamespacedName) {
	_, busy := c.dirty[key]
	c.dirty[key] = true
	if !busy {
		c.node.work.Go(func() { c.work(ctx, key) })
	}
}

// work reconciles one object until it has stopped changing and nothing is left to retry.
func (c *controller[T]) work(ctx context.Context, key types.NamespacedName) {
	for retry := false; ctx.Err() == nil; {
		object, ok := c.next(key, retry)
		if !ok {
			return
		}
		err := c.reconcileOnce(ctx, object)
		// After a conflict or a 404, the watch is about to deliver the change.
		retry = err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err)
		if retry {
			c.node.log.DebugContext(ctx, "sandbox: will try again", "kind", c.collection.Resource().Kind, "object", key, "error", err)
			select {
			case <-ctx.Done():
			case <-time.After(retryPause):
			}
		}
	}
}

func (c *controller[T]) next(key types.NamespacedName, retry bool) (T, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	object, exists := c.objects[key]
	if !exists || !c.dirty[key] && !retry {
		delete(c.dirty, key)
		return object, false
	}
	c.dirty[key] = false
	return object, true
}

func (c *controller[T]) reconcileOnce(ctx context.Context, object T) error {
	c.slots <- struct{}{}
	defer func() { <-c.slots }()
	// Read live, so that an annotation which was set before the object was made is never missed.
	namespace, err := c.node.namespaces.Get(ctx, object.GetNamespace())
	if err != nil {
		return err
	}
	return c.reconcile(ctx, object, annotations{object: object, namespace: namespace})
}
