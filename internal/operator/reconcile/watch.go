package reconcile

import (
	"context"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"postern.dev/postern/internal/kube/watch"
	"postern.dev/postern/internal/operator/binding"
	"postern.dev/postern/kubeclient"
)

// A stream is one list or watch, which every handler that needs it shares.
type stream struct {
	resource  kubeclient.Resource
	namespace string
}

// streams groups the handlers by the streams of their own kinds, and of those that they own.
func (r *Reconciler) streams() (own, owned map[stream][]*Handler) {
	own, owned = map[stream][]*Handler{}, map[stream][]*Handler{}
	for _, h := range r.Handlers {
		for _, namespace := range h.Namespaces {
			s := stream{h.Resource, namespace}
			own[s] = append(own[s], h)
			for _, resource := range h.Owns {
				child := stream{resource, namespace}
				owned[child] = append(owned[child], h)
			}
		}
	}
	return own, owned
}

// Watch feeds the handlers from watches until ctx ends and the last callback has returned.
func (r *Reconciler) Watch(ctx context.Context, options func(context.Context, kubeclient.Resource) watch.Options) {
	w := &watcher{reconciler: r, queue: newQueue(queueLimit), latest: map[objectID]*unstructured.Unstructured{}}
	own, owned := r.streams()
	var watches sync.WaitGroup
	for s, handlers := range own {
		watches.Go(func() {
			held := everHeld{}
			_ = watch.Follow(ctx, r.objects(s.resource, s.namespace), options(ctx, s.resource), func(change binding.Event) {
				w.record(objectID{s, change.Object.GetUID()}, change)
				for _, h := range handlers {
					if !held.escaped(ctx, h, change) {
						w.dispatch(ctx, s, h, change)
					}
				}
			})
		})
	}
	for s, handlers := range owned {
		watches.Go(func() {
			children := kubeclient.For[*metav1.PartialObjectMetadata](r.Client, s.resource).In(s.namespace)
			_ = watch.Follow(ctx, children, options(ctx, s.resource), func(change watch.Change[*metav1.PartialObjectMetadata]) {
				for _, h := range handlers {
					w.enqueueOwners(ctx, stream{h.Resource, s.namespace}, h, change.Object)
					if change.Old != nil {
						w.enqueueOwners(ctx, stream{h.Resource, s.namespace}, h, change.Old)
					}
				}
			})
		})
	}
	w.queue.wait(ctx)
	watches.Wait()
}

type objectID struct {
	stream
	uid types.UID
}

// A watcher is the state of one call of [Reconciler.Watch].
type watcher struct {
	reconciler *Reconciler
	queue      *queue

	mu     sync.Mutex
	latest map[objectID]*unstructured.Unstructured

	calls pendingCalls
}

func (w *watcher) record(id objectID, change binding.Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if change.Type == watch.Deleted {
		delete(w.latest, id)
	} else {
		w.latest[id] = change.Object
	}
}

func (w *watcher) lookup(id objectID) *unstructured.Unstructured {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.latest[id]
}

func (w *watcher) dispatch(ctx context.Context, s stream, h *Handler, change binding.Event) {
	// The apiserver overlooks a finalizer that is added while it handles a deletion. Such an object never gets a deletion timestamp.
	overlooked := change.Type == watch.Deleted && change.Object.GetDeletionTimestamp() == nil
	if overlooked && h.Action == binding.Finalize && h.releases(ctx, change.Object) {
		w.finalizeGone(ctx, h, change.Object)
	}

	switch h.react(ctx, change) {
	case callWithLatest:
		w.enqueue(ctx, s, h, change.Type, change.Object)
	case callWithEvent:
		notify := func(ctx context.Context) error { return w.reconciler.notify(ctx, h, change) }
		if h.Action == binding.Reconcile { // a deletion keeps its place among the reconciles, and is retried
			w.queue.add(ctx, task{lane: h.lane(change.Object), id: fmt.Sprintf("%p/%s/deleted", h, change.Object.GetUID()), run: notify})
			return
		}
		w.calls.add(h, change.Object, 1)
		w.queue.add(ctx, task{lane: fmt.Sprintf("%p", h), run: func(ctx context.Context) error {
			defer w.calls.add(h, change.Object, -1)
			return notify(ctx)
		}})
	}
}

// finalizeGone queues the Finalize callbacks with the last state of an object that no longer exists.
func (w *watcher) finalizeGone(ctx context.Context, h *Handler, object *unstructured.Unstructured) {
	w.queue.add(ctx, task{lane: h.lane(object), id: fmt.Sprintf("%p/%s/deleted", h, object.GetUID()), run: func(ctx context.Context) error {
		if w.calls.exist(h, object) {
			return binding.RetryAfter(firstBackoff)
		}
		err := h.callDue(ctx, object)
		if apierrors.IsNotFound(err) { // a callback that writes to the object would be retried for ever
			return nil
		}
		return err
	}})
}

func (w *watcher) enqueueOwners(ctx context.Context, owners stream, h *Handler, child metav1.Object) {
	for _, reference := range child.GetOwnerReferences() {
		if owner := w.lookup(objectID{owners, reference.UID}); owner != nil {
			w.enqueue(ctx, owners, h, watch.Modified, owner)
		}
	}
}

// enqueue queues a reconcile, which reads the object's latest state when it starts.
func (w *watcher) enqueue(ctx context.Context, s stream, h *Handler, change watch.ChangeType, object metav1.Object) {
	id := objectID{s, object.GetUID()}
	w.queue.add(ctx, task{lane: h.lane(object), id: fmt.Sprintf("%p/%s", h, id.uid), run: func(ctx context.Context) error {
		latest := w.lookup(id)
		if latest == nil {
			return nil
		}
		if h.Action == binding.Finalize && latest.GetDeletionTimestamp() != nil && w.calls.exist(h, latest) {
			return binding.RetryAfter(firstBackoff)
		}
		return w.reconciler.reconcile(ctx, h, change, latest)
	}})
}
