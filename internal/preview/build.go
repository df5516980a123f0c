package preview

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/preview/stack"
	"postern.dev/postern/plan"
)

// errStageFailed stops a pass at a stage in which an item could not be written. The item has the cause.
var errStageFailed = errors.New("an object could not be written")

// build writes all of a live wish that needs no waiting.
func (p *pass) build(ctx context.Context) error {
	if usable, err := p.ensureNamespace(ctx); err != nil || !usable {
		return err
	}
	if err := p.ensureStack(ctx); err != nil {
		return err
	}
	p.complete = true
	copies, err := p.readCopies(ctx)
	if err == nil {
		err = p.writeItems(ctx, copies)
	}
	if errors.Is(err, errStageFailed) {
		return nil
	}
	if err != nil || slices.ContainsFunc(p.items, p.needsWrite) {
		return err
	}
	return p.remove(ctx, p.strays())
}

// ensureNamespace makes the namespace, looks into it, and reports whether it can be written to.
func (p *pass) ensureNamespace(ctx context.Context) (usable bool, err error) {
	if p.view.namespace == nil {
		err := p.stage(ctx, func() (err error) {
			if p.view.namespace, err = p.createNamespace(ctx, p.entry.Value); err != nil {
				return err
			}
			return p.bind(ctx)
		})
		if !apierrors.IsAlreadyExists(err) {
			p.live = apply.Snapshot{} // there is nothing to list in a namespace so new
			return err == nil, err
		}
		if err := p.readNamespace(ctx); err != nil {
			return false, err
		}
	}
	switch p.tenureOf(p.view.namespace, p.entry) {
	case absent, foreign:
		p.complete = true
		return false, nil
	case leaving:
		return false, p.dismantle(ctx)
	}
	if !isMarked(p.view.namespace, p.entry.Value) {
		if err := p.stage(ctx, func() error { return p.markNamespace(ctx, p.view.namespace, p.entry.Value) }); err != nil {
			return false, err
		}
	}
	return true, p.observe(ctx, hasRule)
}

func (p *pass) ensureStack(ctx context.Context) (err error) {
	if len(p.entry.Value.Shared) == 0 {
		return nil
	}
	// Removing a definition is safe only because no pass gets here without a live record that names it.
	if err := p.confirm(ctx); err != nil {
		return err
	}
	p.confirmed = false
	p.shared, err = p.options.Stacks.Ensure(ctx, p.entry.Value.Cluster, p.entry.Value.Shared, func() ([]plan.Declaration, error) {
		if err := p.loadPlan(ctx); err != nil {
			return nil, err
		}
		return p.plan.Shared, nil
	})
	return err
}

// writeItems goes round until every item is in place or waits for another.
func (p *pass) writeItems(ctx context.Context, copies map[int]apply.Object) error {
	for index, it := range p.items {
		if !p.needsWrite(it) {
			p.reach(index)
		}
	}
	tried := map[int]bool{}
	for {
		due, err := p.dueItems(ctx, tried)
		if err != nil || len(due) == 0 {
			return err
		}
		if err := p.loadPlan(ctx); err != nil {
			return err
		}
		for _, stage := range apply.Stages(due, func(index int) apply.Type { return p.items[index].Type }) {
			if err := p.stage(ctx, func() error { return p.write(ctx, stage, copies) }); err != nil {
				return err
			}
		}
	}
}

func (p *pass) needsWrite(it item) bool {
	live := p.live[it.Key()]
	return !p.site.owner.Intact(live, it.Hash, it.Seal) || (it.pending() && apply.IsFailedJob(live))
}

// reach notes that an item is as this push wants it without a write.
func (p *pass) reach(index int) {
	it := &p.items[index]
	if it.Problem = (apply.Problem{}); it.pending() {
		it.AppliedAt = p.now()
	}
}

// dueItems picks the untried items that need a write and wait for nothing, and marks them as tried.
func (p *pass) dueItems(ctx context.Context, tried map[int]bool) ([]int, error) {
	var due []int
	ready := map[int]bool{}
	for index, it := range p.items {
		if tried[index] || !p.needsWrite(it) || (it.NeedsStack && !stack.AllReady(p.shared)) {
			continue
		}
		free := true
		for _, gate := range it.After {
			if _, known := ready[gate]; !known {
				var err error
				if ready[gate], err = p.isReady(ctx, p.items[gate]); err != nil {
					return nil, err
				}
			}
			free = free && ready[gate]
		}
		if free {
			due, tried[index] = append(due, index), true
		}
	}
	return due, nil
}

func (p *pass) isReady(ctx context.Context, it item) (bool, error) {
	if p.needsWrite(it) {
		return false, nil
	}
	return p.inspector(p.site, p.entry.Value, p.shared).IsReady(ctx, p.live[it.Key()])
}

// write applies the items at the given positions, in parallel.
func (p *pass) write(ctx context.Context, positions []int, copies map[int]apply.Object) error {
	written := make([]*unstructured.Unstructured, len(positions))
	failed := apply.Each(positions, func(slot, index int) error {
		it := &p.items[index]
		object := p.plan.objectAt(index, copies)
		live, err := p.counterpart(ctx, it.Ref)
		var result apply.Applied
		if err == nil {
			result, err = p.applier.Apply(ctx, object, live, apply.Options{RetryFailed: it.pending()})
		}
		switch {
		case err == nil:
			written[slot] = result.Live
			it.progress = progress{Hash: object.Hash, Seal: p.site.owner.AppliedHash(result.Live), AppliedAt: p.now()}
		case ctx.Err() == nil:
			it.Problem = apply.ProblemOf(err)
		}
		return err
	})
	for _, live := range written {
		if live != nil {
			p.live.Add(live)
			p.written[apply.RefOf(live).Key()] = true
		}
	}
	if failed != nil {
		return errStageFailed
	}
	return nil
}

// counterpart is what the cluster holds under a name. At cluster scope the
// snapshot has only the environment's own, and another's must not be taken over.
func (p *pass) counterpart(ctx context.Context, ref apply.Ref) (*unstructured.Unstructured, error) {
	if live := p.live[ref.Key()]; live != nil || ref.Namespace != "" {
		return live, nil
	}
	return p.applier.Get(ctx, ref)
}

// strays are the objects that were written for the environment and are not in its inventory.
func (p *pass) strays() []*unstructured.Unstructured { return straysOf(p.live, p.site.owner, p.items) }

func straysOf(live apply.Snapshot, owner apply.Owner, items []item) []*unstructured.Unstructured {
	wanted := make(map[apply.Key]bool, len(items))
	for _, it := range items {
		wanted[it.Key()] = true
	}
	unwanted := apply.Snapshot{}
	for key, object := range live {
		if !wanted[key] && owner.Wrote(object) && object.GetDeletionTimestamp() == nil {
			unwanted[key] = object
		}
	}
	return unwanted.Objects()
}
