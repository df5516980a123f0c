package reconcile

import (
	"context"
	"fmt"
	"sync"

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
			_ = watch.Follow(ctx, r.objects(s.resource, s.namespace), options(ctx, s.resource), func(change binding.Event) {
				w.record(objectID{s, change.Object.GetUID()}, change)
				for _, h := range handlers {
					w.dispatch(ctx, s, h, change)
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
	switch h.react(ctx, change) {
	case callWithLatest:
		w.enqueue(ctx, s, h, change.Type, change.Object)
	case callWithEvent:
		t := task{lane: fmt.Sprintf("%p", h), run: func(ctx context.Context) error { return h.Call(ctx, change) }}
		if h.Action == binding.Reconcile { // a deletion keeps its place among the reconciles, and is retried
			t.lane = h.lane(change.Object)
			t.id = fmt.Sprintf("%p/%s/deleted", h, change.Object.GetUID())
		}
		w.queue.add(ctx, t)
	}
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
		if latest := w.lookup(id); latest != nil {
			return w.reconciler.reconcile(ctx, h, change, latest)
		}
		return nil
	}})
}
