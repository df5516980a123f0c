package preview

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/state/record"
)

// Teardown wishes an environment gone, and removes what it can without
// waiting. One that never existed is already torn down.
func (m *Manager) Teardown(ctx context.Context, id string) (Environment, error) {
	if err := checkID(id); err != nil {
		return Environment{}, err
	}
	known, err := m.records.Get(ctx, id)
	if err == nil {
		known, err = m.condemn(ctx, known, false)
	}
	if err != nil {
		return Environment{}, err
	}
	if !known.Exists() {
		return describe(known, Observation{Status: TornDown, Reason: "there is no record of such an environment"}), nil
	}
	return m.advance(ctx, known, nil)
}

// condemn changes a live wish to deletion; for an expiry, only if it is still due.
func (m *Manager) condemn(ctx context.Context, known entry, expiry bool) (entry, error) {
	var obsolete record.ChunkRef
	condemned, err := m.amend(ctx, known, func(e *entry) error {
		if !isLive(*e) || (expiry && !e.Value.dueAt(m.now())) {
			return record.ErrUnchanged
		}
		obsolete = e.Value.Plan
		e.Value.DeletedAt, e.Value.Expired = m.now(), expiry
		e.Value.Plan, e.Value.Problem = record.ChunkRef{}, apply.Problem{}
		return nil
	})
	if err == nil && condemned.Value.Plan != obsolete {
		m.plans.Discard(ctx, obsolete)
	}
	return condemned, err
}

// dismantle removes the environment's objects in reverse order, and then its namespace.
func (p *pass) dismantle(ctx context.Context) error {
	for {
		if err := p.observe(ctx, nil); err != nil {
			return err
		}
		if !p.entry.Value.deleted() {
			// Confirming the wish cannot tell that another pass has already cleared the way and begun the new life.
			if err := p.readNamespace(ctx); err != nil || p.tenureOf(p.view.namespace, p.entry) != leaving {
				return err
			}
		}
		next, finalizing := p.nextToGo()
		if len(next) == 0 && finalizing {
			p.complete = true
			return nil
		}
		if err := p.remove(ctx, next); err != nil {
			return err
		}
		// Go round again only to see whether those that may linger have gone.
		if !slices.ContainsFunc(next, mustFinish) {
			break
		}
	}
	if p.isOwnAndActive(p.view.namespace, p.entry) {
		if err := p.stage(ctx, func() error { return p.deleteNamespace(ctx, p.view.namespace) }); err != nil {
			return err
		}
	}
	p.live, p.complete = nil, true
	return nil
}

// nextToGo picks what to delete now. An object with finalizers to wait for goes
// before all that was written ahead of it, since its controller may need those.
func (p *pass) nextToGo() (next []*unstructured.Unstructured, finalizing bool) {
	for _, group := range p.reverseOrder(p.own()) {
		lingers := slices.ContainsFunc(group, mustFinish)
		for _, object := range group {
			if object.GetDeletionTimestamp() == nil {
				next = append(next, object)
			}
		}
		if lingers {
			return next, true
		}
	}
	return next, false
}

// own is what was written for the environment, but for the objects at cluster scope that a new life takes over.
func (p *pass) own() []*unstructured.Unstructured {
	return slices.DeleteFunc(p.live.Objects(), func(object *unstructured.Unstructured) bool {
		return !p.site.owner.Wrote(object) || (object.GetNamespace() == "" && !p.entry.Value.deleted())
	})
}

// mustFinish reports whether an object's finalizers have to run before the
// namespace goes. Those of Kubernetes' own namespaced kinds, such as a claim's
// or a load balancer's, are made to run as it goes.
func mustFinish(object *unstructured.Unstructured) bool {
	kind := object.GroupVersionKind()
	_, builtin := match.BuiltinKind(kind.Group, kind.Kind)
	return len(object.GetFinalizers()) > 0 && (!builtin || object.GetNamespace() == "")
}

// remove deletes objects in the reverse of the order in which they are written.
func (p *pass) remove(ctx context.Context, objects []*unstructured.Unstructured) error {
	for _, group := range p.reverseOrder(objects) {
		err := p.stage(ctx, func() error {
			return apply.Each(group, func(_ int, object *unstructured.Unstructured) error { return p.applier.Delete(ctx, object) })
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// reverseOrder groups objects that can go together: dependents first, then by kind.
func (p *pass) reverseOrder(objects []*unstructured.Unstructured) [][]*unstructured.Unstructured {
	depths, deepest := map[apply.Key]int{}, 0
	for _, it := range p.items {
		for _, gate := range it.After {
			depths[it.Key()] = max(depths[it.Key()], depths[p.items[gate].Key()]+1)
		}
		deepest = max(deepest, depths[it.Key()])
	}
	byDepth := make([][]*unstructured.Unstructured, deepest+1)
	for _, object := range objects {
		depth := depths[apply.RefOf(object).Key()]
		byDepth[depth] = append(byDepth[depth], object)
	}
	var groups [][]*unstructured.Unstructured
	for _, level := range byDepth {
		groups = append(groups, apply.Stages(level, func(object *unstructured.Unstructured) apply.Type { return apply.RefOf(object).Type })...)
	}
	slices.Reverse(groups)
	return groups
}
