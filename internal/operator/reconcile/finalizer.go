package reconcile

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"postern.dev/postern/internal/fault/retry"
	"postern.dev/postern/internal/kube/watch"
	"postern.dev/postern/internal/operator/binding"
)

// wantsFinalizer reports whether any of the capability's Finalize handlers covers the object.
func (h *Handler) wantsFinalizer(ctx context.Context, object metav1.Object) bool {
	return slices.ContainsFunc(h.finalizers, func(f *Handler) bool { return f.covers(ctx, object) })
}

func (h *Handler) isFormer(finalizer string) bool {
	return slices.Contains(h.FormerFinalizers, finalizer)
}

// holds reports whether the object has a finalizer that the capability is to release.
// A former one counts only on what the capability covers, since other controllers may use the same name.
func (h *Handler) holds(ctx context.Context, object metav1.Object) bool {
	finalizers := object.GetFinalizers()
	return slices.Contains(finalizers, h.Owner) || slices.ContainsFunc(finalizers, h.isFormer) && h.wantsFinalizer(ctx, object)
}

// escapes reports whether the object should be finalized, and could be deleted without that.
func (h *Handler) escapes(ctx context.Context, object metav1.Object) bool {
	return !h.holds(ctx, object) && h.wantsFinalizer(ctx, object)
}

// WantedFinalizers gives the finalizers that an object should have, as far as the handler's capability is concerned.
func (h *Handler) WantedFinalizers(ctx context.Context, object metav1.Object) []string {
	if object.GetDeletionTimestamp() != nil || !h.wantsFinalizer(ctx, object) {
		return object.GetFinalizers()
	}
	finalizers := slices.DeleteFunc(object.GetFinalizers(), h.isFormer)
	if slices.Contains(finalizers, h.Owner) {
		return finalizers
	}
	return append(finalizers, h.Owner)
}

// due gives the Finalize handlers to call for a deleted object. One that has lost
// a label since it got the finalizer must still be cleaned up.
func (h *Handler) due(ctx context.Context, object metav1.Object) []*Handler {
	if len(h.finalizers) == 1 {
		return h.finalizers
	}
	covering := slices.DeleteFunc(slices.Clone(h.finalizers), func(f *Handler) bool { return !f.covers(ctx, object) })
	if len(covering) > 0 {
		return covering
	}
	return slices.DeleteFunc(slices.Clone(h.finalizers), func(f *Handler) bool { return !f.couldCover(object) })
}

// releases reports whether the handler is the one to finalize a deleted object. The first that is due calls them all.
func (h *Handler) releases(ctx context.Context, object metav1.Object) bool {
	due := h.due(ctx, object)
	return h.holds(ctx, object) && (len(due) == 0 || due[0] == h)
}

func (h *Handler) callDue(ctx context.Context, object *unstructured.Unstructured) error {
	for _, due := range h.due(ctx, object) {
		if err := due.Call(ctx, binding.Event{Type: watch.Deleted, Object: object}); err != nil {
			return err
		}
	}
	return nil
}

// finalize adds the finalizer or, if the object is being deleted, removes it once the callbacks have succeeded.
func (r *Reconciler) finalize(ctx context.Context, h *Handler, object *unstructured.Unstructured) error {
	if object.GetDeletionTimestamp() == nil {
		_, err := r.addFinalizer(ctx, h, object)
		return err
	}
	// The watch may not have seen yet that an earlier call removed the finalizer.
	object, err := r.reread(ctx, h, object)
	if err != nil || object == nil || !h.holds(ctx, object) {
		return h.logFailure(ctx, err)
	}
	if err := h.callDue(ctx, object); err != nil {
		return err
	}
	_, err = r.editFinalizers(ctx, h, object, func(object metav1.Object) []string {
		return slices.DeleteFunc(object.GetFinalizers(), func(name string) bool {
			return name == h.Owner || h.isFormer(name) && h.wantsFinalizer(ctx, object)
		})
	})
	return h.logFailure(ctx, err)
}

// addFinalizer adds the finalizer to an object that should have it. It returns the
// object as it then is, or nil if it is gone.
func (r *Reconciler) addFinalizer(ctx context.Context, h *Handler, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	object, err := r.editFinalizers(ctx, h, object, func(object metav1.Object) []string { return h.WantedFinalizers(ctx, object) })
	return object, h.logFailure(ctx, err)
}

// editFinalizers writes by compare-and-swap, since a patch replaces the whole list. It gives nil for an object that is gone.
func (r *Reconciler) editFinalizers(
	ctx context.Context, h *Handler, object *unstructured.Unstructured, wanted func(metav1.Object) []string,
) (*unstructured.Unstructured, error) {
	err := retry.OnConflict(ctx, func() (bool, error) {
		sent, finalizers := object, wanted(object)
		if slices.Equal(finalizers, sent.GetFinalizers()) {
			return false, nil
		}
		metadata := map[string]any{"resourceVersion": sent.GetResourceVersion(), "finalizers": finalizers}
		patch, err := json.Marshal(map[string]any{"metadata": metadata})
		if err != nil {
			return false, err
		}

		patched, refusal := r.objects(h.Resource, sent.GetNamespace()).Patch(ctx, sent.GetName(), types.MergePatchType, patch)
		if refusal == nil {
			object = patched
			return false, nil
		}
		if apierrors.IsConflict(refusal) || apierrors.IsNotFound(refusal) {
			object, err = r.reread(ctx, h, sent)
			if object == nil {
				return false, err
			}
		}
		// A webhook can answer 409 too. Only a new version shows that another wrote first.
		conflict := object.GetResourceVersion() != sent.GetResourceVersion()
		return conflict, fmt.Errorf("%s: write its finalizers: %w", describe(sent), refusal)
	})
	return object, err
}

// reread gives nil for an object that is gone, even if another has its name.
func (r *Reconciler) reread(ctx context.Context, h *Handler, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	live, err := r.objects(h.Resource, object.GetNamespace()).Get(ctx, object.GetName())
	switch {
	case apierrors.IsNotFound(err), err == nil && live.GetUID() != object.GetUID():
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("%s: %w", describe(object), err)
	}
	return live, nil
}

// logFailure logs an error that is not the callback's, and passes it on.
func (h *Handler) logFailure(ctx context.Context, err error) error {
	if err != nil && ctx.Err() == nil {
		h.Log.ErrorContext(ctx, "finalizer not updated", "error", err)
	}
	return err
}

// describe gives Kind/namespace/name, or Kind/name for a cluster-scoped object.
func describe(object *unstructured.Unstructured) string {
	return path.Join(object.GetKind(), object.GetNamespace(), object.GetName())
}
