package stack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/state/record"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/plan"
)

// A Loader gives the shared declarations of the caller's plan.
type Loader func() ([]plan.Declaration, error)

// Ensure applies each named member whose dependencies are ready, and gives the readiness of all. The caller must already
// have a record that names them, for [Registry.Remove] to find. load is called only for a member that has no record.
func (r *Registry) Ensure(ctx context.Context, cluster string, names []string, load Loader) ([]Member, error) {
	at, members, err := r.read(ctx, cluster, names)
	if err != nil {
		return nil, err
	}
	for index := range members {
		member, earlier := &members[index], members[:index]
		if err := at.ensureRecord(ctx, member, load); err != nil {
			return nil, err
		}
		if at.needsApply(*member) && blocker(*member, earlier) == nil {
			if err := at.apply(ctx, member); err != nil {
				return nil, err
			}
		}
		if err := at.assess(ctx, member, earlier); err != nil {
			return nil, err
		}
	}
	return members, nil
}

// ensureRecord cancels a proposed removal, finishes a decided one if it can, and declares a member that has no record.
func (t target) ensureRecord(ctx context.Context, member *Member, load Loader) (err error) {
	if member.record.Value.Removal.Proposal != "" {
		if member.record, err = t.registry.cancelRemoval(ctx, member.record.Key, ""); err != nil {
			return err
		}
	}
	if member.record.Value.Removal.Decided {
		gone, err := t.finishRemoval(ctx, member.record)
		if err != nil || !gone {
			return err
		}
	} else if member.record.Exists() {
		return nil
	}

	shared, err := load()
	if err != nil {
		return err
	}
	index := slices.IndexFunc(shared, func(declaration plan.Declaration) bool { return nameOf(declaration) == member.Name })
	if index < 0 {
		return fmt.Errorf("the plan does not declare %s", member.Name)
	}
	if member.record, err = t.registry.declare(ctx, Request{Cluster: t.cluster, Shared: shared}, shared[index], false); err != nil {
		return err
	}
	member.Object = member.record.Value.Object
	member.live, err = t.get(ctx, member.Object)
	return err
}

func (t target) needsApply(member Member) bool {
	stored := member.record.Value
	return !stored.Removal.Decided && !t.isExternal(member) && !t.registry.owner.Intact(member.live, stored.Hash, stored.AppliedHash)
}

// isExternal is true of a definition that someone else installed. It is used as it is.
func (t target) isExternal(member Member) bool {
	return member.record.Value.Defines != nil && member.live != nil && !t.registry.owner.Owns(member.live)
}

// apply writes a member to the cluster. A failed write is saved in its record, and is not an error.
func (t target) apply(ctx context.Context, member *Member) error {
	manifest, err := t.registry.manifest(ctx, member.record)
	if errors.Is(err, record.ErrChunksLost) {
		// If they are lost rather than superseded, the record goes, and the next Ensure declares it again.
		if err := t.registry.records.Delete(ctx, member.record); !errors.Is(err, record.ErrStale) {
			return err
		}
		return nil
	}
	if err != nil {
		return err
	}

	var result apply.Applied
	err = t.ensureNamespace(ctx, member.Object.Namespace)
	if err == nil {
		result, err = t.applier.Apply(ctx, t.registry.owner.Prepare(manifest), member.live, apply.Options{})
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	member.Written = err == nil && result.Action != apply.Unchanged
	member.live = cmp.Or(result.Live, member.live)
	member.record, err = t.registry.saveResult(ctx, member.record, result, problemOf(member.Object, err))
	return err
}

// saveResult records how an apply went, unless the manifest has changed meanwhile.
func (r *Registry) saveResult(ctx context.Context, base objectRecord, result apply.Applied, problem apply.Problem) (objectRecord, error) {
	return r.records.Update(ctx, base.Key, func(rec *objectRecord) error {
		if !rec.Exists() || rec.Value.Manifest != base.Value.Manifest {
			return record.ErrUnchanged
		}
		before := rec.Value
		if result.Live != nil {
			rec.Value.AppliedHash = r.owner.AppliedHash(result.Live)
		}
		rec.Value.Problem = problem
		if before.AppliedHash == rec.Value.AppliedHash && before.Problem == problem && result.Action != apply.Changed {
			return record.ErrUnchanged // many environments asked at once, and another has saved this
		}
		rec.Value.AppliedAt = r.options.Now().UTC()
		return nil
	})
}

// ensureNamespace makes the registry namespace on first use.
func (t target) ensureNamespace(ctx context.Context, name string) error {
	if name == "" {
		return nil
	}
	options := t.registry.options
	namespaces := kubeclient.For[*corev1.Namespace](t.client, kubeclient.Namespaces)
	namespace, err := namespaces.Get(ctx, name)
	if apierrors.IsNotFound(err) {
		namespace, err = namespaces.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: options.Module.Labels()}})
	}
	if apierrors.IsAlreadyExists(err) {
		namespace, err = namespaces.Get(ctx, name)
	}
	switch {
	case err != nil:
		return fmt.Errorf("make namespace %s: %w", name, err)
	case !options.Module.Owns(namespace):
		return fault.Conflict.Errorf("namespace %s already exists and belongs to someone else; Postern does not adopt namespaces", name)
	}
	return options.Grant.Bind(ctx, t.client, options.Module, name)
}
