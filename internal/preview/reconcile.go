package preview

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/fault/retry"
	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/preview/stack"
	"postern.dev/postern/internal/state/record"
)

// errSuperseded ends a pass that a push or a teardown has overtaken.
var errSuperseded = errors.New("the environment's desired state has changed")

// A reconciler moves the cluster towards an environment's record, as far as it can without waiting.
//
// It takes no lock, for a frozen process can wake and write after any lease has ended. Instead every write can be repeated,
// and each stage of writes lies between two checks that the record still asks for it: see [pass.guarded].
type reconciler struct {
	store    *store
	clusters clusters
	stacks   *stack.Registry
	secrets  secretCopier
	assessor assessor
	grant    apply.Grant
	now      func() time.Time
}

// A headStart is what a caller has at hand, so that a reconcile need not read it. Either part may be empty.
type headStart struct {
	plan *storedPlan
	// live has both the namespace and its objects, or neither. It must have been read after the record's desired state was set.
	live liveState
}

// A pass is one attempt to reach one desired state.
type pass struct {
	reconciler *reconciler
	target     target
	record     envRecord
	// items is a copy of the record's, with the progress of this pass.
	items []item
	// plan is nil until it is needed: see [pass.loadPlan].
	plan *storedPlan
	live liveState
	// intact holds the answers of [pass.isIntact].
	intact map[driftCheck]bool

	// confirmed is true if the record has been checked since the cluster was last read.
	confirmed bool
	// sawAll is true if live is complete enough to report from.
	sawAll bool
	// wrote is true once this pass, or one that it took over from, has written to the cluster.
	wrote bool
}

// reconcile runs passes until one ends with the desired state unchanged, since an outdated pass may have undone newer writes.
// It returns the last. What stops a pass is saved in the record, and is not an error.
func (r *reconciler) reconcile(ctx context.Context, rec envRecord, known headStart) (*pass, error) {
	p := &pass{reconciler: r, record: rec, plan: known.plan, live: known.live}
	for {
		err := p.run(ctx)
		if !errors.Is(err, errSuperseded) {
			return p, err
		}
		latest, err := r.store.find(ctx, rec.Key)
		if err != nil {
			return p, err
		}
		p = &pass{reconciler: r, record: latest, wrote: p.wrote}
	}
}

func (p *pass) run(ctx context.Context) (err error) {
	work, cancel := retry.WithReserve(ctx, replyReserve)
	defer cancel()

	p.items, p.intact = slices.Clone(p.record.Value.Items), map[driftCheck]bool{}
	p.target, err = p.reconciler.clusters.target(ctx, p.record.Value.Cluster, p.record.Key)
	if err != nil {
		return err // not saved in the record: other processes may know the cluster that this one lacks
	}

	err = p.sync(work)
	if errors.Is(err, errSuperseded) {
		return err
	}
	if work.Err() != nil {
		err = nil // out of time: the next pass goes on
	}
	return p.save(ctx, err)
}

func (p *pass) sync(ctx context.Context) error {
	if p.live.namespace == nil {
		if err := p.readNamespace(ctx); err != nil {
			return err
		}
	}
	if p.record.Value.deleted() {
		return p.deleteAll(ctx)
	}
	if p.record.Value.asleep() {
		return p.stopAll(ctx)
	}
	return p.applyAll(ctx)
}

// save records the progress of the pass and what stopped it. It is also the last check of the desired state.
func (p *pass) save(ctx context.Context, stopped error) error {
	problem := apply.ProblemOf(stopped)
	saved, err := p.reconciler.store.update(ctx, p.record, func(latest *envRecord) error {
		if p.isOutdatedBy(*latest) {
			return errSuperseded
		}
		env := &latest.Value
		changed := env.Problem != problem
		env.Problem = problem

		// Only the items that this pass changed, so as not to undo what another has saved meanwhile.
		env.Items = slices.Clone(env.Items)
		for index, it := range p.items {
			if it.itemStatus != p.record.Value.Items[index].itemStatus {
				env.Items[index].itemStatus = it.itemStatus
				changed = true
			}
		}

		if errors.Is(stopped, record.ErrChunksLost) {
			env.Plan = record.ChunkRef{} // so that the same plan, sent again, is stored again
		} else if !changed {
			return record.ErrUnchanged
		}
		return nil
	})
	if err == nil {
		p.record = saved
	}
	return err
}

// checkpoint saves progress in the middle of a pass, ahead of a write that must not happen unless that is kept.
func (p *pass) checkpoint(ctx context.Context) error {
	if err := p.save(ctx, nil); err != nil {
		return err
	}
	p.items = slices.Clone(p.record.Value.Items)
	return nil
}

// isOutdatedBy reports whether the record has a new desired state, or another pass has since finished a hook or asked for a restart.
func (p *pass) isOutdatedBy(latest envRecord) bool {
	return !sameDesiredState(latest, p.record) || !slices.EqualFunc(latest.Value.Items, p.record.Value.Items, func(a, b item) bool {
		return a.hookStatus == b.hookStatus && a.RestartedFor == b.RestartedFor
	})
}

// guarded makes a stage of writes between two checks of the desired state. The first keeps an outdated pass from writing.
// The second catches one that became outdated as it wrote, so that it goes on to repair what it may have undone.
func (p *pass) guarded(ctx context.Context, write func() error) error {
	if !p.confirmed {
		if err := p.confirm(ctx); err != nil {
			return err
		}
	}
	p.wrote = true
	writeErr := write()
	if err := p.confirm(ctx); err != nil {
		return err
	}
	return writeErr
}

// confirm reads the record again, and returns errSuperseded if its desired state has changed.
func (p *pass) confirm(ctx context.Context) error {
	latest, err := p.reconciler.store.records.Get(ctx, p.record.Key)
	if err != nil {
		return err
	}
	if p.isOutdatedBy(latest) {
		return errSuperseded
	}
	p.confirmed = true
	return nil
}

// readNamespace, like every read that a write depends on, clears confirmed: what it sees may be the work of a newer push.
func (p *pass) readNamespace(ctx context.Context) (err error) {
	p.confirmed = false
	p.live.namespace, err = p.target.getNamespace(ctx, p.record.Value.Namespace)
	return err
}

// readObjects lists every kind that the environment has ever had: in full those that whole picks, and else only metadata.
func (p *pass) readObjects(ctx context.Context, whole func(schema.GroupKind) bool) (err error) {
	query := p.record.Value.everyKind("")
	query.Whole = whole
	if p.target.ownsActive(p.live.namespace, p.record.Value) {
		query.Namespace = p.live.namespace.Name
	}
	list := func() (err error) {
		p.confirmed = false
		p.live.objects, err = p.target.applier.Observe(ctx, query)
		return err
	}

	err = list()
	if !apierrors.IsForbidden(err) || query.Namespace == "" || p.reconciler.grant.ClusterRole == "" {
		return err
	}
	// A process stopped between creating the namespace and binding the role, or someone removed the binding.
	if err := p.guarded(ctx, func() error { return p.bindRole(ctx) }); err != nil {
		return err
	}
	return list()
}

// bindRole gives Postern its rights in the namespace, where it has none across the cluster.
func (p *pass) bindRole(ctx context.Context) error {
	return p.reconciler.grant.Bind(ctx, p.target.client, p.target.module, p.record.Value.Namespace)
}

// loadPlan reads the plan the first time that there is something to apply.
func (p *pass) loadPlan(ctx context.Context) (err error) {
	if p.plan == nil {
		p.plan, err = p.reconciler.store.loadPlan(ctx, p.record.Value)
	}
	return err
}
