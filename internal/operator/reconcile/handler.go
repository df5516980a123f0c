// Package reconcile runs capabilities' Watch, Reconcile and Finalize callbacks:
// from watches in a process that stays up, or from one list in one that does not.
// Start at [Reconciler.Watch] and [Reconciler.Resync].
package reconcile

import (
	"context"
	"log/slog"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/capability"
	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/kube/watch"
	"postern.dev/postern/internal/operator/binding"
	"postern.dev/postern/kubeclient"
)

// A Handler is one Watch, Reconcile or Finalize binding.
type Handler struct {
	Resource kubeclient.Resource
	// Namespaces are those to list and watch. A single "" stands for all.
	Namespaces []string
	// Owner names the capability, and is its finalizer.
	Owner string
	// FormerFinalizers are replaced by that one.
	FormerFinalizers []string

	Action  binding.Action
	Order   capability.Order
	Rule    match.Rule
	Matcher match.Matcher
	Owns    []kubeclient.Resource
	// Call runs the callback, and reports its failure.
	Call func(context.Context, binding.Event) error
	Log  *slog.Logger

	// finalizers are the capability's Finalize handlers for this kind, in any version, in their order.
	finalizers []*Handler
}

// A Reconciler holds a module's handlers.
type Reconciler struct {
	Client   *kubeclient.Client
	Handlers []*Handler
}

// New tells each handler of the Finalize handlers that go with it.
func New(client *kubeclient.Client, handlers []*Handler) *Reconciler {
	for _, h := range handlers {
		h.finalizers = slices.DeleteFunc(slices.Clone(handlers), func(other *Handler) bool {
			sameKind := other.Resource.Group == h.Resource.Group && other.Resource.Kind == h.Resource.Kind
			return other.Action != binding.Finalize || other.Owner != h.Owner || !sameKind
		})
	}
	return &Reconciler{Client: client, Handlers: handlers}
}

func (h *Handler) on(operation string) bool { return slices.Contains(h.Rule.Operations, operation) }

// wantsExisting reports whether the handler wants every object that a list finds:
// any of them may have been created or updated while nobody watched.
func (h *Handler) wantsExisting() bool {
	return h.Action == binding.Finalize || h.Action == binding.Reconcile && (h.on(match.Create) || h.on(match.Update))
}

// A reaction is what a change asks of a handler.
type reaction int

const (
	skip reaction = iota
	callWithEvent
	callWithLatest // call it with the object as it is when its turn in the queue comes
)

var operations = map[watch.ChangeType]string{watch.Added: match.Create, watch.Modified: match.Update, watch.Deleted: match.Delete}

func (h *Handler) react(ctx context.Context, change binding.Event) reaction {
	wanted := h.on(operations[change.Type])
	switch {
	case h.Action == binding.Watch, change.Type == watch.Deleted:
		if wanted && h.Action != binding.Finalize && h.covers(ctx, change.Object) {
			return callWithEvent
		}
	case wanted, h.Action == binding.Finalize, change.Initial && h.wantsExisting():
		if h.hasWork(ctx, change.Object) {
			return callWithLatest
		}
	}
	return skip
}

// hasWork reports whether a Reconcile or Finalize handler has anything to do for an object that exists.
func (h *Handler) hasWork(ctx context.Context, object metav1.Object) bool {
	deleting := object.GetDeletionTimestamp() != nil
	switch {
	case h.Action == binding.Finalize && deleting:
		return h.releases(ctx, object)
	case h.Action == binding.Finalize:
		return h.covers(ctx, object) && !slices.Equal(h.WantedFinalizers(ctx, object), object.GetFinalizers())
	}
	// Reconciling an object that is being deleted would bring back what Finalize removes.
	return (!deleting || h.Rule.Deleting != nil) && h.covers(ctx, object)
}

// covers tests the filters on an object's present state.
func (h *Handler) covers(ctx context.Context, object metav1.Object) bool {
	miss := h.explain(object, object.GetLabels(), object.GetAnnotations())
	if miss != match.Matched {
		h.Log.DebugContext(ctx, "binding skipped", "namespace", object.GetNamespace(), "name", object.GetName(), "filter", miss)
	}
	return miss == match.Matched
}

// couldCover tests only what an object cannot change: its namespace and its name.
func (h *Handler) couldCover(object metav1.Object) bool {
	return h.explain(object, h.Rule.Labels, h.Rule.Annotations) == match.Matched // a glob matches its own text
}

func (h *Handler) explain(object metav1.Object, labels, annotations map[string]string) match.Miss {
	kind := h.Resource.GroupVersionKind()
	// Only a namespace selector can fail, and bindings have none.
	miss, _ := h.Matcher.Explain(&match.Attributes{
		Kind:      kind,
		Namespace: object.GetNamespace(),
		Name:      object.GetName(),
		Object: &match.Object{
			Kind:         kind,
			Name:         object.GetName(),
			GenerateName: object.GetGenerateName(),
			Labels:       labels,
			Annotations:  annotations,
			Deleting:     object.GetDeletionTimestamp() != nil,
		},
	})
	return miss
}

// lane names the queue in which an object waits: objects with the same lane are reconciled one at a time.
func (h *Handler) lane(object metav1.Object) string {
	parts := []string{h.Owner, h.Resource.Group, h.Resource.Kind, object.GetNamespace(), object.GetName()}
	switch h.Order {
	case capability.Global:
		return ""
	case capability.ByKind:
		parts = parts[:3]
	case capability.ByNamespace:
		parts = parts[:4]
	}
	return strings.Join(parts, "/")
}

// reconcile runs a Reconcile or Finalize handler on an object that exists. The
// capability's finalizer goes on first, so that whatever Reconcile makes is cleaned up.
func (r *Reconciler) reconcile(ctx context.Context, h *Handler, change watch.ChangeType, object *unstructured.Unstructured) error {
	if !h.hasWork(ctx, object) {
		return nil
	}
	if h.Action == binding.Finalize {
		return r.finalize(ctx, h, object)
	}
	object, err := r.addFinalizer(ctx, h, object)
	if err != nil || object == nil || h.escapes(ctx, object) || !h.hasWork(ctx, object) {
		return err
	}
	return h.Call(ctx, binding.Event{Type: change, Object: object})
}

// notify calls a handler with an event, once the capability's finalizer is on its object. If it is too late for that, it does not.
func (r *Reconciler) notify(ctx context.Context, h *Handler, change binding.Event) error {
	if !isEnding(change) && h.escapes(ctx, change.Object) {
		object, err := r.addFinalizer(ctx, h, change.Object)
		if err != nil || object == nil || !h.holds(ctx, object) {
			return err
		}
	}
	return h.Call(ctx, change)
}

// isEnding is true of a change to an object that can get no more finalizers.
func isEnding(change binding.Event) bool {
	return change.Type == watch.Deleted || change.Object.GetDeletionTimestamp() != nil
}

func (r *Reconciler) objects(resource kubeclient.Resource, namespace string) kubeclient.Collection[*unstructured.Unstructured] {
	return kubeclient.For[*unstructured.Unstructured](r.Client, resource).In(namespace)
}
