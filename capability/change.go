package capability

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"postern.dev/postern/internal/operator/binding"
	"postern.dev/postern/kubeclient"
)

// A Change is what Watch, Reconcile and Finalize callbacks see. Their context
// ends when this replica stops holding the watches.
type Change[T metav1.Object] struct {
	Env
	// Type is watch.Added, watch.Modified or watch.Deleted.
	Type watch.EventType
	// Object is your own copy. After a deletion it is the last known state.
	Object T
	// OldObject is set only for a Watch callback, on an update.
	OldObject T

	resource kubeclient.Resource
	stored   map[string]any
}

// RetryAfter is what a Reconcile or Finalize callback returns when it has not
// failed, but wants to be called again. A finalizer stays meanwhile. From any
// other callback it is a failure.
func RetryAfter(delay time.Duration) error { return binding.RetryAfter(delay) }

// UpdateStatus stores the edits that you made to the status of Object. Without
// any it writes nothing, so that a reconcile does not cause another. In a type
// of your own, a false, 0 or "" is stored too, unless its JSON tag omits it.
func (c *Change[T]) UpdateStatus(ctx context.Context) error {
	unedited, err := decode[T](c.stored)
	if err != nil {
		return err
	}
	before, err := encode(unedited)
	if err != nil {
		return err
	}
	after, err := encode(c.Object)
	if err != nil {
		return err
	}
	set, err := encodeSet(c.Object)
	if err != nil {
		return err
	}

	// Unlike a mutation, this keeps the zeros of what is new: a schema may require a condition's empty message.
	status := merge(c.stored["status"], before["status"], after["status"], after["status"])
	edited := maps.Clone(c.stored)
	edited["status"] = withMissing(status, set["status"])
	if reflect.DeepEqual(edited["status"], c.stored["status"]) {
		return nil
	}

	patch, err := statusPatch(c.stored["status"], edited["status"], unedited.GetUID())
	if err != nil {
		return err
	}
	_, err = kubeclient.For[*metav1.PartialObjectMetadata](c.Client, c.resource).In(unedited.GetNamespace()).Sub("status").
		Patch(ctx, unedited.GetName(), types.MergePatchType, patch)
	if err != nil {
		return fmt.Errorf("update the status of %s %s: %w", c.resource.Kind, unedited.GetName(), err)
	}
	c.stored = edited
	return nil
}

// withMissing adds the fields that only set has. Those are zeros, which no comparison with the decoded object can find.
func withMissing(value, set any) any {
	switch value := value.(type) {
	case nil:
		if fields, isMap := set.(map[string]any); isMap && len(fields) == 0 {
			return nil
		}
		return set
	case map[string]any:
		filled := maps.Clone(value)
		for key, field := range as[map[string]any](set) {
			if field = withMissing(value[key], field); field != nil {
				filled[key] = field
			}
		}
		return filled
	case []any:
		filled := slices.Clone(value)
		if elements := as[[]any](set); len(elements) == len(value) {
			for i := range filled {
				filled[i] = withMissing(value[i], elements[i])
			}
		}
		return filled
	}
	return value
}

// statusPatch names the uid, so that it fails on a later object of the same name.
func statusPatch(old, edited any, uid types.UID) ([]byte, error) {
	from, err := json.Marshal(map[string]any{"status": old})
	if err != nil {
		return nil, err
	}
	to, err := json.Marshal(map[string]any{"status": edited, "metadata": map[string]any{"uid": uid}})
	if err != nil {
		return nil, err
	}
	return jsonpatch.CreateMergePatch(from, to)
}

// notifier wraps a callback so that it takes an event of any kind.
func notifier[T metav1.Object](callback func(context.Context, *Change[T]) error, resource kubeclient.Resource) binding.NotifyFunc {
	if callback == nil {
		return nil
	}
	return func(ctx context.Context, event binding.Event) (err error) {
		change := &Change[T]{Env: envOf(ctx), Type: event.Type, resource: resource, stored: event.Object.Object}
		if change.Object, err = decode[T](event.Object.Object); err != nil {
			return err
		}
		if event.Old != nil {
			if change.OldObject, err = decode[T](event.Old.Object); err != nil {
				return err
			}
		}
		return callback(ctx, change)
	}
}
