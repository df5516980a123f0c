package operator

import (
	"context"
	"errors"

	"postern.dev/postern/capability"
	"postern.dev/postern/internal/kube/watch"
	"postern.dev/postern/internal/operator/binding"
)

// The methods in this file let package capabilitytest do, one step at a time, what Run and Lead do in the background.

// Store gives a capability's store.
func (o *Operator) Store(name string) capability.Store { return o.store.Of(name) }

// Start runs the ready hooks and begins the schedules, firing none.
func (o *Operator) Start(ctx context.Context) error {
	var failures []error
	for _, r := range o.runtimes {
		failures = append(failures, r.ensureReady(ctx))
		for _, s := range r.spec.schedules {
			failures = append(failures, s.Begin(ctx, r.progress(), o.options.Now()))
		}
	}
	return errors.Join(failures...)
}

// Publish tells subscribers of a change if it is to a store item.
func (o *Operator) Publish(ctx context.Context, change binding.Event) error {
	owner, item, isItem := o.store.ItemIn(change.Object)
	for _, r := range o.runtimes {
		if isItem && r.spec.name == owner {
			return r.publish(ctx, item, change.Type == watch.Deleted)
		}
	}
	return nil
}
