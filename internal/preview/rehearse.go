package preview

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/kubeclient"
)

// rehearse answers a dry run: the environment as it would be recorded, and what would be written.
func (m *Manager) rehearse(ctx context.Context, d *draft) (Environment, error) {
	e := d.known
	if !isLive(e) {
		e.Value = d.newLife(e.Value, m.now())
	}
	isPush := !e.Value.Plan.Holds(d.encoded)
	e.Value.push(d.plan.Outline, e.Value.Plan, m.now())
	e.Value.ExpiresAt = m.expiry(d.lifetime)

	shared, err := m.options.Stacks.Preview(ctx, d.stackWish())
	if err != nil {
		return Environment{}, refusalOf(err)
	}
	changes, err := m.preview(ctx, d, e, isPush)
	if err != nil {
		return Environment{}, refusalOf(err)
	}
	observation := Observation{Status: Provisioning, Reason: "dry run: nothing was written"}
	for _, change := range changes {
		if change.Action != apply.Pruned {
			observation.Objects = append(observation.Objects, objectOf(change.Ref, Provisioning, "dry run: "+string(change.Action)))
		}
	}
	described := describe(e, observation)
	described.DryRun, described.Changes = true, slices.Concat(shared, changes)
	return described, nil
}

func (m *Manager) preview(ctx context.Context, d *draft, e entry, isPush bool) ([]apply.Change, error) {
	r := e.Value
	copies, err := m.copiesOf(ctx, d.owner, r.Items)
	if err != nil {
		return nil, err
	}
	namespace, err := d.namespace(ctx, r.Namespace)
	if err != nil {
		return nil, err
	}
	// The apiserver cannot rehearse a write in a namespace that is not there.
	inPlace := m.tenureOf(namespace, e) == current
	changes := make([]apply.Change, len(r.Items))
	err = apply.Each(r.Items, func(index int, it item) error {
		object := d.plan.objectAt(index, copies)
		if changes[index] = apply.Creation(object); !inPlace && it.Namespace != "" {
			return nil
		}
		live, err := d.applier.Get(ctx, it.Ref)
		if err != nil {
			return err
		}
		change, err := d.applier.Preview(ctx, object, live, apply.Options{RetryFailed: isPush})
		if err == nil {
			changes[index] = change
		} else if !kubeclient.IsUnknownKind(err) && !errors.Is(err, apply.ErrTerminating) {
			return err
		}
		return nil
	})
	if err != nil || !inPlace {
		return changes, err
	}
	prunes, err := d.previewPrunes(ctx, r)
	return slices.Concat(changes, prunes), err
}

func (d *draft) previewPrunes(ctx context.Context, r environment) ([]apply.Change, error) {
	survey := r.survey()
	survey.Namespace = r.Namespace
	live, err := d.applier.Observe(ctx, survey)
	if err != nil {
		return nil, err
	}
	var changes []apply.Change
	for _, stray := range straysOf(live, d.owner, r.Items) {
		whole, err := d.applier.Get(ctx, apply.RefOf(stray))
		if err != nil {
			return nil, err
		}
		if whole != nil {
			changes = append(changes, apply.Removal(whole))
		}
	}
	return changes, nil
}

// refusalOf makes the apiserver's refusal of a manifest the caller's failure, and not an outage.
func refusalOf(err error) error {
	if apply.ProblemOf(err).Refused {
		return fault.Denied.Wrap(fmt.Errorf("the cluster would refuse this:\n%w", err))
	}
	return err
}
