package preview

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/kubeclient"
)

// dryRun describes the environment as it would be recorded, and what would be written.
func (p *planner) dryRun(ctx context.Context, pending *pendingPlan) (Environment, error) {
	rec := pending.base
	pending.renew(&rec, p.now())
	rec.Value.setPlan(pending.plan.Inventory, rec.Value.Plan, p.now())

	shared, err := p.stacks.DryRun(ctx, p.stackRequest(pending))
	if err != nil {
		return Environment{}, dryRunError(err)
	}
	changes, err := dryRunItems(ctx, pending, rec.Value)
	if err != nil {
		return Environment{}, dryRunError(err)
	}

	observation := Observation{Status: Provisioning, Reason: "dry run: nothing was written"}
	for _, change := range changes {
		if change.Action != apply.Pruned {
			observation.Objects = append(observation.Objects, objectOf(change.Ref, Provisioning, "dry run: "+string(change.Action)))
		}
	}
	result := describe(rec, observation)
	result.DryRun, result.Changes = true, slices.Concat(shared, changes)
	result.Rewrites, result.Findings = pending.rewrites, pending.warnings
	return result, nil
}

func dryRunItems(ctx context.Context, pending *pendingPlan, env storedEnv) ([]apply.Change, error) {
	at := pending.target
	namespace, err := at.getNamespace(ctx, env.Namespace)
	if err != nil {
		return nil, err
	}
	hasNamespace := at.ownership(namespace, env) == current
	options := apply.Options{RetryFailed: pending.isPush()}

	seen := apply.Snapshot{}
	if hasNamespace {
		if seen, err = at.applier.Observe(ctx, env.everyKind(env.Namespace)); err != nil {
			return nil, err
		}
	}
	indexes := make([]int, len(env.Items))
	for index := range indexes {
		indexes[index] = index
	}
	readers := restarter{target: at, plan: pending.plan, copies: pending.copies, live: seen}
	if _, err := readers.mark(ctx, env.Items, indexes, env.Generation); err != nil {
		return nil, err
	}

	changes := make([]apply.Change, len(env.Items))
	err = apply.Each(env.Items, func(index int, it item) error {
		object := pending.plan.object(index, at.owner, pending.copies)
		changes[index] = apply.Creation(object)
		if !hasNamespace && it.Namespace != "" {
			return nil // the apiserver cannot dry-run a write in a namespace that does not exist
		}
		live, err := at.applier.Get(ctx, it.Ref)
		if err != nil {
			return err
		}
		if it.isHook() && (!pending.isPush() || !it.needsRun(live, env.Generation)) {
			changes[index] = apply.Change{Ref: it.Ref, Action: apply.Unchanged}
			return nil
		}
		change, err := at.applier.Preview(ctx, it.marked(object, env.Generation), live, options)
		if kubeclient.IsUnknownKind(err) || errors.Is(err, apply.ErrTerminating) {
			return nil // it will be created once its definition has come, or its predecessor has gone
		}
		changes[index] = change
		return err
	})
	if err != nil || !hasNamespace {
		return changes, err
	}

	prunes, err := dryRunPrunes(ctx, at, outdatedObjects(seen, at.owner, env.Items))
	return slices.Concat(changes, prunes), err
}

func dryRunPrunes(ctx context.Context, at target, outdated []*unstructured.Unstructured) (changes []apply.Change, err error) {
	for _, metadata := range outdated {
		object, err := at.applier.Get(ctx, apply.RefOf(metadata))
		if err != nil {
			return nil, err
		}
		if object != nil {
			changes = append(changes, apply.Removal(object))
		}
	}
	return changes, nil
}

// dryRunError makes the apiserver's refusal of a manifest the caller's failure, and not an outage.
func dryRunError(err error) error {
	if apply.ProblemOf(err).Refused {
		return fault.Denied.Errorf("the cluster would refuse this:\n%w", err)
	}
	return err
}
