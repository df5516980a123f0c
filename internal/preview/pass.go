package preview

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/kube/ready"
	"postern.dev/postern/internal/preview/stack"
	"postern.dev/postern/internal/state/record"
)

// errSuperseded ends a pass whose wish is no longer the record's.
var errSuperseded = errors.New("the environment's wish has changed")

// A view is what has been seen of an environment in its cluster.
type view struct {
	namespace *corev1.Namespace
	live      apply.Snapshot
	shared    []stack.Member
	// written holds what this very call wrote: no pod or Event can say anything of it yet.
	written map[apply.Key]bool
	// complete is false if the pass ended before it had looked at everything.
	complete bool
}

// A pass is one attempt to move the cluster towards one wish.
type pass struct {
	*Manager
	site
	view
	entry entry
	// items is the inventory, with this pass's progress.
	items []item
	plan  *storedPlan
	// confirmed is true while nothing slow has happened since the wish was last read.
	confirmed bool
	// wrote is true once the pass has changed the cluster.
	wrote bool
}

// converge runs a pass, and another whenever the wish changes under one, since
// its late writes may have undone the new wish's. known is e's plan, if the
// caller has it. What stops a pass is saved in the record, and is not an error.
func (m *Manager) converge(ctx context.Context, e entry, known *storedPlan) (*pass, error) {
	wrote := false
	for {
		p := &pass{Manager: m, entry: e, items: slices.Clone(e.Value.Items), plan: known, wrote: wrote}
		p.written = map[apply.Key]bool{}
		err := p.run(ctx)
		if !errors.Is(err, errSuperseded) {
			return p, err
		}
		if e, err = m.find(ctx, e.Key); err != nil {
			return p, err
		}
		known, wrote = nil, p.wrote
	}
}

func (p *pass) run(ctx context.Context) error {
	work, cancel := sparing(ctx)
	defer cancel()
	var err error
	if p.site, err = p.Manager.site(ctx, p.entry.Key, p.entry.Value.Cluster); err != nil {
		return err // this process lacks a cluster that others may have, so it is not the record's problem
	}
	switch err = p.readNamespace(work); {
	case err != nil:
	case p.entry.Value.deleted():
		err = p.dismantle(work)
	default:
		err = p.build(work)
	}
	switch {
	case errors.Is(err, errSuperseded):
		return err
	case work.Err() != nil:
		err = nil // out of time: the next pass goes on
	}
	return p.save(ctx, err)
}

// save records the pass's progress, and is its last confirmation of the wish.
func (p *pass) save(ctx context.Context, stopped error) error {
	before, problem := p.entry.Value, apply.ProblemOf(stopped)
	saved, err := p.amend(ctx, p.entry, func(e *entry) error {
		if !e.Exists() || !e.Value.sameWish(before) {
			return errSuperseded
		}
		changed := e.Value.Problem != problem
		e.Value.Problem, e.Value.Items = problem, slices.Clone(e.Value.Items)
		// Only what this pass learnt, so as not to undo what another has saved meanwhile.
		for index, it := range p.items {
			if it.progress != before.Items[index].progress {
				e.Value.Items[index].progress, changed = it.progress, true
			}
		}
		if errors.Is(stopped, record.ErrChunksLost) {
			e.Value.Plan = record.ChunkRef{} // so that the same plan, sent again, is stored again
		} else if !changed {
			return record.ErrUnchanged
		}
		return nil
	})
	if err == nil {
		p.entry = saved
	}
	return err
}

// stage makes some writes between two confirmations of the wish.
func (p *pass) stage(ctx context.Context, write func() error) error {
	if !p.confirmed {
		if err := p.confirm(ctx); err != nil {
			return err
		}
	}
	p.wrote = true
	failure := write()
	if err := p.confirm(ctx); err != nil {
		return err
	}
	return failure
}

func (p *pass) confirm(ctx context.Context) error {
	latest, err := p.records.Get(ctx, p.entry.Key)
	if err != nil {
		return err
	}
	if !latest.Exists() || !latest.Value.sameWish(p.entry.Value) {
		return errSuperseded
	}
	p.confirmed = true
	return nil
}

// readNamespace, like every read that a write depends on, calls for a new
// confirmation: what it sees may be the work of a newer wish.
func (p *pass) readNamespace(ctx context.Context) (err error) {
	p.confirmed = false
	p.view.namespace, err = p.site.namespace(ctx, p.entry.Value.Namespace)
	return err
}

// observe lists every kind that the environment has ever had.
func (p *pass) observe(ctx context.Context, whole func(schema.GroupKind) bool) (err error) {
	p.confirmed = false
	survey := p.entry.Value.survey()
	survey.Whole = whole
	if p.isOwnAndActive(p.view.namespace, p.entry) {
		survey.Namespace = p.view.namespace.Name
	}
	p.live, err = p.applier.Observe(ctx, survey)
	if apierrors.IsForbidden(err) && survey.Namespace != "" && p.options.Grant.ClusterRole != "" {
		// A process stopped between making the namespace and binding the role, or someone removed the binding.
		if err = p.stage(ctx, func() error { return p.bind(ctx) }); err == nil {
			p.confirmed = false
			p.live, err = p.applier.Observe(ctx, survey)
		}
	}
	return err
}

func (p *pass) bind(ctx context.Context) error {
	return p.options.Grant.Bind(ctx, p.client, p.options.Module, p.entry.Value.Namespace)
}

// hasRule picks the kinds whose readiness takes more than metadata.
func hasRule(kind schema.GroupKind) bool { return !ready.MetadataSuffices(kind) }
