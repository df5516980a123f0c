package preview

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/kube/kinds"
)

// deleteAll deletes the environment's objects in reverse order, and then its namespace. Besides a teardown, it clears
// away the stale namespace of an environment that has been provisioned again.
func (p *pass) deleteAll(ctx context.Context) error {
	env := p.record.Value
	if p.target.ownership(p.live.namespace, env).owned() && isHeldByKro(p.live.namespace) {
		if err := p.guarded(ctx, func() error { return p.target.releaseFromKro(ctx, p.live.namespace) }); err != nil {
			return err
		}
	}
	for {
		if err := p.readObjects(ctx, nil); err != nil {
			return err
		}
		if !env.deleted() {
			// Another pass may already have replaced the stale namespace, which the record would not show.
			err := p.readNamespace(ctx)
			if err != nil || p.target.ownership(p.live.namespace, env) != stale {
				return err
			}
		}

		next, finalizers := p.nextToDelete()
		if len(next) == 0 && finalizers {
			p.sawAll = true
			return nil
		}
		if err := p.deleteObjects(ctx, next); err != nil {
			return err
		}
		if !slices.ContainsFunc(next, blocksNamespaceDeletion) {
			break // only objects with finalizers call for another look
		}
	}

	if p.target.ownsActive(p.live.namespace, env) {
		if err := p.guarded(ctx, func() error { return p.target.deleteNamespace(ctx, p.live.namespace) }); err != nil {
			return err
		}
	}
	p.live.objects = nil
	p.sawAll = true
	return nil
}

// nextToDelete picks what can be deleted now, and reports whether it stopped at finalizers. An object with finalizers
// must be gone before anything that was applied ahead of it is deleted, since its controller may need those.
func (p *pass) nextToDelete() (next []*unstructured.Unstructured, finalizers bool) {
	// An environment that has been provisioned again keeps its objects at cluster scope.
	own := slices.DeleteFunc(p.live.objects.Objects(), func(object *unstructured.Unstructured) bool {
		return !p.target.owner.Wrote(object) || (object.GetNamespace() == "" && !p.record.Value.deleted())
	})
	for _, stage := range deletionStages(own, p.items) {
		finalizers = slices.ContainsFunc(stage, blocksNamespaceDeletion)
		next = append(next, slices.DeleteFunc(stage, isTerminating)...)
		if finalizers {
			break
		}
	}
	return next, finalizers
}

// deleteObjects deletes objects in the reverse of the order in which they are applied.
func (p *pass) deleteObjects(ctx context.Context, objects []*unstructured.Unstructured) error {
	deleteOne := func(_ int, object *unstructured.Unstructured) error { return p.target.applier.Delete(ctx, object) }
	for _, stage := range deletionStages(objects, p.items) {
		if err := p.guarded(ctx, func() error { return apply.Each(stage, deleteOne) }); err != nil {
			return err
		}
	}
	return nil
}

// deletionStages groups objects that can be deleted together: dependents first, and then in the reverse order of their kinds.
func deletionStages(objects []*unstructured.Unstructured, items []item) (stages [][]*unstructured.Unstructured) {
	depths := map[apply.Key]int{}
	for _, it := range items {
		for _, dependency := range it.DependsOn {
			depths[it.Key()] = max(depths[it.Key()], depths[items[dependency].Key()]+1)
		}
	}
	byDepth := map[int][]*unstructured.Unstructured{}
	for _, object := range objects {
		depth := depths[apply.RefOf(object).Key()]
		byDepth[depth] = append(byDepth[depth], object)
	}

	typeOf := func(object *unstructured.Unstructured) apply.Type { return apply.RefOf(object).Type }
	for _, depth := range slices.Sorted(maps.Keys(byDepth)) {
		stages = append(stages, apply.Stages(byDepth[depth], typeOf)...)
	}
	slices.Reverse(stages)
	return stages
}

// prunable gives the objects that were applied for an environment and are no longer among its items.
func prunable(live apply.Snapshot, owner apply.Owner, items []item) []*unstructured.Unstructured {
	unwanted := maps.Clone(live)
	for _, it := range items {
		delete(unwanted, it.Key())
	}
	return slices.DeleteFunc(unwanted.Objects(), func(object *unstructured.Unstructured) bool {
		return !owner.Wrote(object) || isTerminating(object)
	})
}

// blocksNamespaceDeletion reports whether an object's finalizers have to run before the namespace is deleted. Those of
// Kubernetes' own namespaced kinds, such as a claim's or a load balancer's, can run while the namespace terminates.
func blocksNamespaceDeletion(object *unstructured.Unstructured) bool {
	kind := object.GroupVersionKind()
	_, builtin := kinds.Find(kind.Group, kind.Kind)
	return len(object.GetFinalizers()) > 0 && (!builtin || object.GetNamespace() == "")
}

func isTerminating(object *unstructured.Unstructured) bool {
	return object.GetDeletionTimestamp() != nil
}
