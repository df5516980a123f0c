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

// loop plays each object of one kind whenever it changes, and never twice at once.
type loop[T metav1.Object] struct {
	node       *Node
	collection kubeclient.Collection[T]
	wanted     func(T) bool
	play       func(context.Context, T, script) error

	slots   chan struct{}
	mu      sync.Mutex
	objects map[types.NamespacedName]T
	playing map[types.NamespacedName]bool // true when it has changed again meanwhile
}

func newLoop[T metav1.Object](n *Node, c kubeclient.Collection[T], wanted func(T) bool, play func(context.Context, T, script) error) *loop[T] {
	return &loop[T]{
		node: n, collection: c, wanted: wanted, play: play, slots: make(chan struct{}, workersPerKind),
		objects: map[types.NamespacedName]T{}, playing: map[types.NamespacedName]bool{},
	}
}

func (l *loop[T]) follow(ctx context.Context) {
	_ = watch.Follow(ctx, l.collection, watch.Options{}, func(change watch.Change[T]) { // ends only with ctx
		key := types.NamespacedName{Namespace: change.Object.GetNamespace(), Name: change.Object.GetName()}
		l.mu.Lock()
		defer l.mu.Unlock()
		if change.Type == watch.Deleted || l.wanted != nil && !l.wanted(change.Object) {
			delete(l.objects, key)
			return
		}
		l.objects[key] = change.Object
		l.wake(ctx, key)
	})
}

// replay plays all of a namespace's objects again.
func (l *loop[T]) replay(ctx context.Context, namespace string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for key := range l.objects {
		if key.Namespace == namespace {
			l.wake(ctx, key)
		}
	}
}

// wake needs l.mu to be held.
func (l *loop[T]) wake(ctx context.Context, key types.NamespacedName) {
	_, busy := l.playing[key]
	l.playing[key] = true
	if !busy {
		l.node.work.Go(func() { l.settle(ctx, key) })
	}
}

// settle plays one object until it has stopped changing and nothing is left to retry.
func (l *loop[T]) settle(ctx context.Context, key types.NamespacedName) {
	for retry := false; ctx.Err() == nil; {
		object, ok := l.next(key, retry)
		if !ok {
			return
		}
		err := l.playOnce(ctx, object)
		// After a conflict or a 404, the watch is about to bring the news.
		if retry = err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err); retry {
			l.node.log.DebugContext(ctx, "sandbox: will try again", "kind", l.collection.Resource().Kind, "object", key, "error", err)
			select {
			case <-ctx.Done():
			case <-time.After(retryPause):
			}
		}
	}
}

func (l *loop[T]) next(key types.NamespacedName, retry bool) (T, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	object, exists := l.objects[key]
	if !exists || !l.playing[key] && !retry {
		delete(l.playing, key)
		return object, false
	}
	l.playing[key] = false
	return object, true
}

func (l *loop[T]) playOnce(ctx context.Context, object T) error {
	l.slots <- struct{}{}
	defer func() { <-l.slots }()
	// Read live, so that an annotation which was set before the object was made is never missed.
	namespace, err := l.node.namespaces.Get(ctx, object.GetNamespace())
	if err != nil {
		return err
	}
	return l.play(ctx, object, script{object: object, namespace: namespace})
}
