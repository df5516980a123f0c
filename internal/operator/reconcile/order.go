package reconcile

import (
	"context"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"postern.dev/postern/internal/kube/watch"
	"postern.dev/postern/internal/operator/binding"
)

// The types in this file see to it that Finalize comes after whatever else a capability does with an object.

// An ownedObject is one object, as one capability sees it.
type ownedObject struct {
	owner string
	uid   types.UID
}

// pendingCalls counts the Watch calls that have not finished. Finalize waits for them, since they have a queue of their own.
type pendingCalls struct {
	mu     sync.Mutex
	counts map[ownedObject]int
}

func (p *pendingCalls) add(h *Handler, object metav1.Object, delta int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.counts == nil {
		p.counts = map[ownedObject]int{}
	}
	key := ownedObject{h.Owner, object.GetUID()}
	p.counts[key] += delta
	if p.counts[key] == 0 {
		delete(p.counts, key)
	}
}

func (p *pendingCalls) exist(h *Handler, object metav1.Object) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.counts[ownedObject{h.Owner, object.GetUID()}] > 0
}

// everHeld holds the objects that one stream has shown with a handler's finalizer.
type everHeld map[heldObject]bool

type heldObject struct {
	handler *Handler
	uid     types.UID
}

// escaped takes note of a change. It reports whether the object is on its way out and never got the finalizer that it should have had.
func (e everHeld) escaped(ctx context.Context, h *Handler, change binding.Event) bool {
	if len(h.finalizers) == 0 {
		return false
	}
	key := heldObject{h, change.Object.GetUID()}
	held := e[key] || h.holds(ctx, change.Object)
	if change.Type == watch.Deleted {
		delete(e, key)
	} else if held {
		e[key] = true
	}
	return !held && isEnding(change) && h.wantsFinalizer(ctx, change.Object)
}
