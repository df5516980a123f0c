package operator

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/capability"
	"postern.dev/postern/internal/kube/watch"
)

// These let package capabilitytest do, one step at a time, what Run and Lead do in the background.

// Store gives a capability's store.
func (h *Operator) Store(name string) capability.Store { return h.shelf.Of(name) }

// Start runs the ready hooks and begins the schedules, firing none.
func (h *Operator) Start(ctx context.Context) error {
	var failures []error
	for _, g := range h.runtimes {
		failures = append(failures, g.ensureReady(ctx))
		for _, t := range g.schedules {
			failures = append(failures, t.claims.Begin(ctx, g.progress(), h.options.Now()))
		}
	}
	return errors.Join(failures...)
}

// Publish tells subscribers of a change if it is to a store item.
func (h *Operator) Publish(ctx context.Context, change watch.Change[*unstructured.Unstructured]) error {
	owner, item, isItem := h.shelf.ItemIn(change.Object)
	for _, g := range h.runtimes {
		if isItem && g.Name == owner {
			return g.publish(ctx, item, change.Type == watch.Deleted)
		}
	}
	return nil
}
