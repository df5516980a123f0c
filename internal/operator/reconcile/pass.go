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

// A Result is what became of one object under one handler.
type Result struct {
	Handler *Handler
	// Object is Kind/namespace/name.
	Object string
	Err    error
}

type turn struct {
	handler *Handler
	object  *unstructured.Unstructured
}

// Pass stands in for the watches where nothing stays up: it lists each kind and
// gives every object one turn. What fails is left for the next pass. It cannot
// see events, so Watch handlers and deletions without a finalizer are not served.
func (r *Reconciler) Pass(ctx context.Context) ([]Result, error) {
	lanes, listErr := r.listTurns(ctx)
	var (
		mu      sync.Mutex
		results []Result
		group   errgroup.Group
	)
	group.SetLimit(workers)
	for _, turns := range lanes {
		group.Go(func() error {
			// Lanes come in random order, and each starts at a random place, so that
			// passes that run out of time do not all miss the same objects.
			first := rand.N(len(turns))
			for _, t := range slices.Concat(turns[first:], turns[:first]) {
				if ctx.Err() != nil {
					return fmt.Errorf("some objects are left for the next pass: %w", ctx.Err())
				}
				err := r.settle(ctx, t.handler, watch.Added, t.object)
				mu.Lock()
				results = append(results, Result{Handler: t.handler, Object: describe(t.object), Err: err})
				mu.Unlock()
			}
			return nil
		})
	}
	err := errors.Join(listErr, group.Wait())
	slices.SortStableFunc(results, func(a, b Result) int { return strings.Compare(a.Object, b.Object) })
	return results, err
}

// listTurns goes on past a kind that it cannot list.
func (r *Reconciler) listTurns(ctx context.Context) (lanes map[string][]turn, failures error) {
	lanes = map[string][]turn{}
	own, _ := r.streams()
	for s, handlers := range own {
		handlers = slices.DeleteFunc(handlers, func(h *Handler) bool { return !h.followsState() })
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
					lanes[h.lane(object)] = append(lanes[h.lane(object)], turn{h, object})
				}
			}
		}
	}
	return lanes, failures
}
