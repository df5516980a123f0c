// Package apply writes objects to a cluster for one owner, by server-side
// apply. It tells an unchanged object from a drifted one by metadata alone,
// replaces what cannot be changed in place, and touches nothing of anyone else's.
//
// Nothing here waits for readiness, and every call can be repeated.
// Start at [Owner.Prepare], which marks a manifest, and [Applier.Apply], which writes it.
package apply

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/fault"
	kubeobject "postern.dev/postern/internal/kube/object"
	"postern.dev/postern/kubeclient"
)

// An Action is what became, or would become, of an object.
type Action string

// The actions.
const (
	Created   Action = "create"
	Changed   Action = "change"
	Replaced  Action = "replace"
	Pruned    Action = "prune"
	Unchanged Action = "unchanged"
)

// ErrTerminating means that an earlier object of the same name is still being deleted.
var ErrTerminating = errors.New("waiting for its predecessor to be deleted")

// An Applier writes one owner's objects to one cluster.
type Applier struct {
	client *kubeclient.Client
	owner  Owner
}

// New makes an applier.
func New(client *kubeclient.Client, owner Owner) *Applier {
	return &Applier{client: client, owner: owner}
}

// Options tune one write.
type Options struct {
	// RetryFailed runs a Job that has failed again, though its spec is the same.
	// It also scales up a workload that someone has scaled to zero, if the manifest states no replicas.
	RetryFailed bool
}

// Applied is what a write did, and the object as the apiserver returned it.
type Applied struct {
	Action Action
	Live   *unstructured.Unstructured
}

// Apply writes an object. live is what the cluster was last seen to hold
// under its name, or nil.
func (a *Applier) Apply(ctx context.Context, object Object, live *unstructured.Unstructured, options Options) (Applied, error) {
	result, err := a.attempt(ctx, a.client, object, live, options)
	if err == nil && result.Action == Replaced {
		result.Live, err = a.replace(ctx, object, live)
	}
	if err != nil {
		return Applied{}, object.failed(err)
	}
	return result, nil
}

// attempt writes through client if the object can be written in place. If it
// has to be replaced, and may be, attempt says so and writes nothing.
func (a *Applier) attempt(
	ctx context.Context, client *kubeclient.Client, object Object, live *unstructured.Unstructured, options Options,
) (Applied, error) {
	switch {
	case live == nil:
		written, err := a.write(ctx, client, object, nil)
		return Applied{Action: Created, Live: written}, err
	case !a.owner.Owns(live) && !isDefaultServiceAccount(object.Ref):
		return Applied{}, fault.Conflict.Errorf("it already exists and belongs to someone else; Postern does not adopt objects")
	case live.GetDeletionTimestamp() != nil:
		return Applied{}, ErrTerminating
	case mustRunAgain(object, live, options), a.ignoresChange(ctx, object, live):
		return Applied{Action: Replaced}, a.checkAsNew(ctx, object)
	}
	written, err := a.write(ctx, client, object, live)
	if err == nil && options.RetryFailed && IsScaledToZero(written) && kubeobject.Value(object.body.Object, "spec", "replicas") == nil {
		written, err = scaleUp(ctx, client, written)
	}
	switch {
	case apierrors.IsInvalid(err):
		return Applied{Action: Replaced}, a.checkReplaceable(ctx, object, err)
	case err != nil:
		return Applied{}, err
	case written.GetResourceVersion() == live.GetResourceVersion():
		return Applied{Action: Unchanged, Live: written}, nil
	}
	return Applied{Action: Changed, Live: written}, nil
}

func (a *Applier) write(
	ctx context.Context, client *kubeclient.Client, object Object, live *unstructured.Unstructured,
) (*unstructured.Unstructured, error) {
	objects, err := collection(ctx, client, object.Ref)
	if err != nil {
		return nil, err
	}
	body, err := a.bodyFor(ctx, object, live)
	if err != nil {
		return nil, err
	}

	// Without force, an object that another owner made a moment ago gives a conflict instead of being taken over.
	options := kubeclient.ApplyOptions{FieldManager: a.owner.Manager, Force: live != nil}
	var written *unstructured.Unstructured
	err = untilSettled(ctx, 100*time.Millisecond, isUnsettled, func() (err error) {
		// An apply would not remove the fields that an update has set.
		whole := live != nil && a.owner.updatedFields(live) != nil
		if !whole {
			written, err = objects.Strict().Apply(ctx, body, options)
		}
		if whole || hasUnmergeableList(err) {
			written, err = a.writeWhole(ctx, objects.Strict(), body, live)
		}
		return err
	})
	return written, err
}

// Get reads an object whole, whoever owns it. It gives nil for one that is not there.
func (a *Applier) Get(ctx context.Context, ref Ref) (*unstructured.Unstructured, error) {
	objects, err := collection(ctx, a.client, ref)
	var live *unstructured.Unstructured
	if err == nil {
		live, err = objects.Get(ctx, ref.Name)
	}
	if isAbsent(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("%s: read: %w", ref, err)
	}
	return live, nil
}

// Delete asks for the removal of exactly the object that was seen, if it is
// the owner's. One that has gone or been recreated since counts as deleted.
func (a *Applier) Delete(ctx context.Context, live *unstructured.Unstructured) error {
	ref := RefOf(live)
	if !a.owner.Owns(live) {
		return fault.Conflict.Errorf("%s: it belongs to someone else; Postern deletes only what it made", ref)
	}
	if live.GetDeletionTimestamp() != nil {
		return nil
	}
	objects, err := collection(ctx, a.client, ref)
	if err == nil {
		err = objects.Delete(ctx, ref.Name, kubeclient.DeleteOptions{UID: live.GetUID()})
	}
	if err != nil && !isAbsent(err) && !apierrors.IsConflict(err) {
		return fmt.Errorf("%s: delete: %w", ref, err)
	}
	return nil
}

func collection(ctx context.Context, client *kubeclient.Client, ref Ref) (kubeclient.Collection[*unstructured.Unstructured], error) {
	resource, err := client.Resolve(ctx, ref.GroupVersionKind())
	return kubeclient.For[*unstructured.Unstructured](client, resource).In(ref.Namespace), err
}

// isDefaultServiceAccount is the one object that every namespace has and that manifests configure.
func isDefaultServiceAccount(ref Ref) bool {
	return ref.APIVersion == "v1" && ref.Kind == "ServiceAccount" && ref.Name == "default"
}
