package stack

import (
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

// Ensure writes each named member whose dependencies are ready, and says how
// they all stand. The caller must have a record that names them, for
// [Registry.Remove] to find. declared is asked only for a member that has no record.
func (r *Registry) Ensure(ctx context.Context, cluster string, names []string, declared func() ([]plan.Declaration, error)) ([]Member, error) {
	at, err := r.site(ctx, cluster)
	if err != nil {
		return nil, err
	}
	members, err := at.read(ctx, names)
	if err != nil {
		return nil, err
	}
	for index := range members {
		member, earlier := &members[index], members[:index]
		if err := at.claim(ctx, member, declared); err != nil {
			return nil, err
		}
		if at.needsWrite(*member) && blocker(*member, earlier) == nil {
			if err := at.write(ctx, member); err != nil {
				return nil, err
			}
		}
		if err := at.judge(ctx, member, earlier); err != nil {
			return nil, err
		}
	}
	return members, nil
}

// claim leaves a member with a record that no removal can take, unless one has already been decided and is not yet done.
func (s site) claim(ctx context.Context, member *Member, declared func() ([]plan.Declaration, error)) (err error) {
	if member.entry.Value.Removal.Proposal != "" {
		if member.entry, err = s.withdraw(ctx, member.entry.Key, ""); err != nil {
			return err
		}
	}
	if member.entry.Value.Removal.Decided {
		if gone, err := s.finishRemoval(ctx, member.entry); err != nil || !gone {
			return err
		}
	} else if member.entry.Exists() {
		return nil
	}
	shared, err := declared()
	if err != nil {
		return err
	}
	index := slices.IndexFunc(shared, func(declaration plan.Declaration) bool { return nameOf(declaration) == member.Name })
	if index < 0 {
		return fmt.Errorf("the plan does not declare %s", member.Name)
	}
	if member.entry, err = s.declare(ctx, Wish{Cluster: s.cluster, Shared: shared}, shared[index], false); err != nil {
		return err
	}
	member.Object = member.entry.Value.Object
	member.live, err = s.get(ctx, member.Object)
	return err
}

func (s site) needsWrite(member Member) bool {
	r := member.entry.Value
	return !r.Removal.Decided && !s.isBorrowed(member) && !s.owner.Intact(member.live, r.Hash, r.Seal)
}

// isBorrowed is true of a definition that someone else installed. It is used as it is.
func (s site) isBorrowed(member Member) bool {
	return member.entry.Value.Defines != nil && member.live != nil && !s.owner.Owns(member.live)
}

// write applies a member and saves the outcome, unless its manifest has changed meanwhile.
func (s site) write(ctx context.Context, member *Member) error {
	manifest, err := s.manifest(ctx, member.entry)
	if errors.Is(err, record.ErrChunksLost) {
		// If they are lost rather than superseded, the record goes, and the next pass declares it anew.
		if err := s.records.Delete(ctx, member.entry); !errors.Is(err, record.ErrStale) {
			return err
		}
		return nil
	}
	if err != nil {
		return err
	}
	var result apply.Applied
	if err = s.ensureNamespace(ctx, member.Object.Namespace); err == nil {
		result, err = s.applier.Apply(ctx, s.owner.Prepare(manifest), member.live, apply.Options{})
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	problem, written := problemOf(member.Object, err), member.entry.Value.Manifest
	if err == nil {
		member.live = result.Live
	}
	member.entry, err = s.records.Update(ctx, member.entry.Key, func(e *entry) error {
		if !e.Exists() || e.Value.Manifest != written {
			return record.ErrUnchanged
		}
		before := e.Value
		if result.Live != nil {
			e.Value.Seal = s.owner.AppliedHash(result.Live)
		}
		if e.Value.Problem = problem; before.Seal == e.Value.Seal && before.Problem == problem && result.Action != apply.Changed {
			return record.ErrUnchanged // many environments asked at once, and another has saved this
		}
		e.Value.AppliedAt = s.options.Now().UTC()
		return nil
	})
	return err
}

// ensureNamespace makes the registry namespace on first use.
func (s site) ensureNamespace(ctx context.Context, name string) error {
	if name == "" {
		return nil
	}
	namespaces := kubeclient.For[*corev1.Namespace](s.client, kubeclient.Namespaces)
	namespace, err := namespaces.Get(ctx, name)
	if apierrors.IsNotFound(err) {
		namespace, err = namespaces.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: s.options.Module.Labels()}})
	}
	if apierrors.IsAlreadyExists(err) {
		namespace, err = namespaces.Get(ctx, name)
	}
	switch {
	case err != nil:
		return fmt.Errorf("make namespace %s: %w", name, err)
	case !s.options.Module.Owns(namespace):
		return fault.Conflict.Errorf("namespace %s already exists and belongs to someone else; Postern does not adopt namespaces", name)
	}
	return s.options.Grant.Bind(ctx, s.client, s.options.Module, name)
}
