package reconcile

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/kube/watch"
	"postern.dev/postern/internal/operator/binding"
	"postern.dev/postern/kubeclient"
)

// Deliver runs the handlers that a change concerns, there and then and without
// retries, for tests that have no watch.
func (r *Reconciler) Deliver(ctx context.Context, change binding.Event) error {
	kind := change.Object.GroupVersionKind()
	isKind := func(resource kubeclient.Resource) bool { return resource.GroupVersionKind() == kind }
	var failures []error
	for _, h := range r.Handlers {
		if slices.ContainsFunc(h.Owns, isKind) {
			for _, reference := range change.Object.GetOwnerReferences() {
				owner := &unstructured.Unstructured{}
				owner.SetNamespace(change.Object.GetNamespace())
				owner.SetName(reference.Name)
				owner.SetUID(reference.UID)
				failures = append(failures, r.reconcileLive(ctx, h, watch.Modified, owner))
			}
		}
		if !isKind(h.Resource) {
			continue
		}
		switch h.react(ctx, change) {
		case callWithEvent:
			failures = append(failures, r.notify(ctx, h, change))
		case callWithLatest:
			failures = append(failures, r.reconcileLive(ctx, h, change.Type, change.Object))
		}
	}
	isRetryAfter := func(err error) bool { return errors.As(err, new(binding.RetryAfter)) }
	return errors.Join(slices.DeleteFunc(failures, isRetryAfter)...)
}

func (r *Reconciler) reconcileLive(ctx context.Context, h *Handler, change watch.ChangeType, object *unstructured.Unstructured) error {
	latest, err := r.reread(ctx, h, object)
	if latest == nil {
		return err
	}
	return r.reconcile(ctx, h, change, latest)
}
