package reconcile

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/kube/watch"
	"postern.dev/postern/kubeclient"
)

// An ObjectResult is what became of one object under one handler.
type ObjectResult struct {
	Handler *Handler
	// Object is Kind/namespace/name.
	Object string
	Err    error
}

// pending is an object for which a handler has work.
type pending struct {
	handler *Handler
	object  *unstructured.Unstructured
}

// Resync takes the place of the watches where no process stays up: it lists each kind
// and reconciles every object once. What fails is left for the next call. It cannot
// see events, so Watch handlers and deletions without a finalizer are not served.
func (r *Reconciler) Resync(ctx context.Context) ([]ObjectResult, error) {
	lanes, listErr := r.listPending(ctx)
	var mu sync.Mutex
	var results []ObjectResult
	var group errgroup.Group
	group.SetLimit(workers)
	for _, lane := range lanes {
		group.Go(func() error {
			// Lanes come in random order, and each starts at a random place, so that
			// calls that run out of time do not all miss the same objects.
			first := rand.N(len(lane))
			for _, p := range slices.Concat(lane[first:], lane[:first]) {
				if ctx.Err() != nil {
					return fmt.Errorf("some objects are left for the next pass: %w", ctx.Err())
				}
				err := r.reconcile(ctx, p.handler, watch.Added, p.object)
				mu.Lock()
				results = append(results, ObjectResult{Handler: p.handler, Object: describe(p.object), Err: err})
				mu.Unlock()
			}
			return nil
		})
	}
	err := errors.Join(listErr, group.Wait())
	slices.SortStableFunc(results, func(a, b ObjectResult) int { return strings.Compare(a.Object, b.Object) })
	return results, err
}

// listPending goes on past a kind that it cannot list.
func (r *Reconciler) listPending(ctx context.Context) (lanes map[string][]pending, failures error) {
	lanes = map[string][]pending{}
	own, _ := r.streams()
	for s, handlers := range own {
		handlers = slices.DeleteFunc(handlers, func(h *Handler) bool { return !h.wantsExisting() })
		if len(handlers) == 0 {
			continue
		}
		objects, err := r.objects(s.resource, s.namespace).Collect(ctx, kubeclient.ListOptions{})
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("list %s: %w", s.resource.Plural, err))
		}
		for _, object := range objects {
			for _, h := range handlers {
				if h.hasWork(ctx, object) {
					lanes[h.lane(object)] = append(lanes[h.lane(object)], pending{h, object})
				}
			}
		}
	}
	return lanes, failures
}
