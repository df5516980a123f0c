package preview

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/plan"
)

// errStageFailed stops a pass at a stage in which an item could not be applied. The item's Problem has the cause.
var errStageFailed = errors.New("an object could not be written")

// applyAll writes the namespace, the stack and the items, and once all of those are in place prunes what has left the plan.
func (p *pass) applyAll(ctx context.Context) error {
	usable, err := p.ensureNamespace(ctx)
	if err != nil || !usable {
		return err
	}
	if err := p.ensureStack(ctx); err != nil {
		return err
	}
	p.sawAll = true

	err = p.applyItems(ctx)
	if err == nil || errors.Is(err, errStageFailed) {
		err = p.finishRollouts(ctx)
	}
	if err != nil || slices.ContainsFunc(p.items, p.holdsUpPruning) {
		return err
	}
	return p.deleteObjects(ctx, outdatedObjects(p.live.objects, p.target.owner, p.items))
}

// holdsUpPruning is true of what is not in place yet, apart from the hooks that come after the rest.
func (p *pass) holdsUpPruning(it item) bool {
	return !it.Hook.IsPost() && (p.needsApply(it) || it.Hook.Event != "" && !it.Succeeded)
}

// ensureNamespace creates or updates the namespace and lists what is in it. It reports whether objects can be applied there.
func (p *pass) ensureNamespace(ctx context.Context) (usable bool, err error) {
	env := p.record.Value
	if p.live.namespace == nil {
		if err := p.forgetHooks(ctx); err != nil {
			return false, err
		}
		err := p.guarded(ctx, func() (err error) {
			if p.live.namespace, err = p.target.createNamespace(ctx, env); err != nil {
				return err
			}
			return p.bindRole(ctx)
		})
		if !apierrors.IsAlreadyExists(err) {
			p.live.objects = apply.Snapshot{} // a new namespace has nothing to list
			return err == nil, err
		}
		if err := p.readNamespace(ctx); err != nil {
			return false, err
		}
	}

	switch p.target.ownership(p.live.namespace, env) {
	case absent, foreign:
		p.sawAll = true
		return false, nil
	case stale:
		return false, p.deleteAll(ctx)
	}

	if !isLabelled(p.live.namespace, env) {
		if err := p.guarded(ctx, func() error { return p.target.labelNamespace(ctx, p.live.namespace, env) }); err != nil {
			return false, err
		}
	}
	if p.live.objects != nil { // see [earlyRead]
		return true, nil
	}
	return true, p.readObjects(ctx, needsWholeObject)
}

func (p *pass) ensureStack(ctx context.Context) (err error) {
	env := p.record.Value
	if len(env.Shared) == 0 {
		return nil
	}
	// Removing a shared object is safe only because no pass gets past here without a live record that names it.
	if err := p.confirm(ctx); err != nil {
		return err
	}

	p.confirmed = false
	p.live.shared, err = p.reconciler.stacks.Ensure(ctx, env.Cluster, env.Shared, func() ([]plan.Declaration, error) {
		if err := p.loadPlan(ctx); err != nil {
			return nil, err
		}
		return p.plan.Shared, nil
	})
	return err
}

// applyItems applies in rounds, until every item is up to date or waits for another to be ready.
func (p *pass) applyItems(ctx context.Context) error {
	copies, err := p.reconciler.secrets.copies(ctx, p.target.owner, p.items)
	if err != nil {
		return err
	}
	for index, object := range copies {
		p.items[index].Hash = object.Hash // a copy should match its original as that is now
	}
	p.markUpToDate()
	if waits, err := p.wakeForHooks(ctx); err != nil || waits {
		return err
	}

	tried := map[int]bool{}
	for {
		if err := p.finishHooks(ctx); err != nil {
			return err
		}
		round, err := p.nextRound(ctx, tried)
		if err == nil {
			round, err = p.holdRoutes(ctx, round, tried)
		}
		if err != nil || len(round) == 0 {
			return err
		}
		if err := p.loadPlan(ctx); err != nil {
			return err
		}
		restarted, err := p.restartReaders(ctx, round, copies)
		if err != nil {
			return err
		}
		for _, index := range restarted {
			delete(tried, index)
		}
		for _, index := range round {
			tried[index] = true
		}
		for _, stage := range apply.WriteStages(round, func(index int) apply.Type { return p.items[index].Type }) {
			if err := p.guarded(ctx, func() error { return p.applyStage(ctx, stage, copies) }); err != nil {
				return err
			}
		}
	}
}

// needsApply is true of an object that is missing, outdated or has drifted, and once for each push of one that [needsRetry].
func (p *pass) needsApply(it item) bool {
	live := p.live.objects[it.Key()]
	if it.isHook() {
		return it.needsRun(live, p.record.Value.Generation)
	}
	return !p.isIntact(driftCheck{live: live, hash: it.Hash, appliedHash: it.AppliedHash}) || (it.pending() && needsRetry(live))
}

// A driftCheck is all that decides whether an object has drifted. A live object is replaced, and never edited.
type driftCheck struct {
	live              *unstructured.Unstructured
	hash, appliedHash string
}

// isIntact remembers its answers, since each costs a hash of the object's managed fields, and a pass asks many times.
func (p *pass) isIntact(check driftCheck) bool {
	intact, known := p.intact[check]
	if !known {
		intact = p.target.owner.Intact(check.live, check.hash, check.appliedHash)
		p.intact[check] = intact
	}
	return intact
}

// markUpToDate counts the items that need no write as applied.
func (p *pass) markUpToDate() {
	for index, it := range p.items {
		if p.needsApply(it) {
			continue
		}
		p.items[index].Problem = apply.Problem{}
		if it.pending() {
			p.items[index].AppliedAt = p.reconciler.now()
		}
	}
}

// applyStage applies the items at the given indexes, in parallel.
func (p *pass) applyStage(ctx context.Context, indexes []int, copies secretCopies) error {
	applied := make([]*unstructured.Unstructured, len(indexes))
	coming := p.comingWrites()
	err := apply.Each(indexes, func(slot, index int) (err error) {
		it := &p.items[index]
		object := it.marked(p.plan.object(index, p.target.owner, copies), p.record.Value.Generation)
		if coming[it.RestartedFor] {
			object = object.RestartedFor(it.RestartedFor + ", still to come")
		}
		applied[slot], err = p.applyItem(ctx, it, object)
		if err != nil && ctx.Err() == nil {
			it.Problem = apply.ProblemOf(err)
		}
		return err
	})

	for _, object := range applied {
		if object != nil {
			p.live.objects.Add(object)
			p.live.justApplied = append(p.live.justApplied, object)
		}
	}
	if err != nil {
		return errStageFailed
	}
	return nil
}

// applyItem applies one object, notes that in its item, and gives the live object.
func (p *pass) applyItem(ctx context.Context, it *item, object apply.Object) (live *unstructured.Unstructured, err error) {
	live = p.live.objects[it.Key()]
	if live == nil && it.Namespace == "" {
		// At cluster scope only the environment's own objects were listed, and someone else's must not be taken over.
		if live, err = p.target.applier.Get(ctx, it.Ref); err != nil {
			return nil, err
		}
	}
	result, err := p.target.applier.Apply(ctx, object, live, apply.Options{RetryFailed: it.pending()})
	if err != nil {
		return nil, err
	}
	it.Hash, it.AppliedHash, it.AppliedAt = object.Hash, p.target.owner.AppliedHash(result.Live), p.reconciler.now()
	it.Problem, it.RollingOut = apply.Problem{}, live != nil && mayStall(it.Type)
	return result.Live, nil
}
