package reconcile

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"postern.dev/postern/internal/kube/watch"
	"postern.dev/postern/internal/operator/binding"
)

func (h *Handler) holds(object metav1.Object) bool {
	return slices.Contains(object.GetFinalizers(), h.Owner)
}

// finalize holds a living object, and releases a deleted one once the callback
// has succeeded. It asks no filter then: an object that lost its label on the
// way must still be let go.
func (r *Reconciler) finalize(ctx context.Context, h *Handler, object *unstructured.Unstructured) error {
	if object.GetDeletionTimestamp() == nil {
		_, err := r.hold(ctx, h, object)
		return err
	}
	// The watch may not have caught up with an earlier release.
	object, err := r.reread(ctx, h, object)
	if err != nil || object == nil || !h.holds(object) {
		return h.failed(ctx, err)
	}
	if err := h.Call(ctx, binding.Notice{Type: watch.Deleted, Object: object}); err != nil {
		return err
	}
	_, err = r.editFinalizers(ctx, h, object, func(object metav1.Object) []string {
		return slices.DeleteFunc(object.GetFinalizers(), func(name string) bool { return name == h.Owner })
	})
	return h.failed(ctx, err)
}

// hold adds the finalizer to an object that the handler covers. It returns the
// object as it then is, or nil if it is gone.
func (r *Reconciler) hold(ctx context.Context, h *Handler, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	object, err := r.editFinalizers(ctx, h, object, func(object metav1.Object) []string {
		if h.holds(object) || object.GetDeletionTimestamp() != nil || !h.covers(ctx, object) {
			return object.GetFinalizers()
		}
		return append(object.GetFinalizers(), h.Owner)
	})
	return object, h.failed(ctx, err)
}

// editFinalizers writes by compare-and-swap, since a patch replaces the whole list.
func (r *Reconciler) editFinalizers(ctx context.Context, h *Handler, object *unstructured.Unstructured, wanted func(metav1.Object) []string) (*unstructured.Unstructured, error) {
	for object != nil {
		finalizers := wanted(object)
		if slices.Equal(finalizers, object.GetFinalizers()) {
			return object, nil
		}
		patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"resourceVersion": object.GetResourceVersion(), "finalizers": finalizers}})
		if err != nil {
			return nil, err
		}
		patched, refusal := r.objects(h.Resource, object.GetNamespace()).Patch(ctx, object.GetName(), types.MergePatchType, patch)
		if refusal == nil {
			return patched, nil
		}
		sent := object
		if apierrors.IsConflict(refusal) || apierrors.IsNotFound(refusal) {
			if object, err = r.reread(ctx, h, sent); err != nil {
				return nil, err
			}
		}
		// A webhook can answer 409 too. Only a new version shows that another wrote first.
		if object != nil && object.GetResourceVersion() == sent.GetResourceVersion() {
			return nil, fmt.Errorf("%s: write its finalizers: %w", describe(sent), refusal)
		}
	}
	return nil, nil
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

// failed logs an error that is not the callback's, and passes it on.
func (h *Handler) failed(ctx context.Context, err error) error {
	if err != nil && ctx.Err() == nil {
		h.Log.ErrorContext(ctx, "finalizer not updated", "error", err)
	}
	return err
}

func describe(object *unstructured.Unstructured) string {
	if namespace := object.GetNamespace(); namespace != "" {
		return object.GetKind() + "/" + namespace + "/" + object.GetName()
	}
	return object.GetKind() + "/" + object.GetName()
}
