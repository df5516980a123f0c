package preview

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/preview/stack"
	"postern.dev/postern/internal/state/record"
	"postern.dev/postern/plan"
)

// A storedPlan is the whole of a push. Two pushes are the same if these are.
type storedPlan struct {
	Outline outline `json:"outline"`
	// Manifests has one for each item, by position, and null for a copied Secret.
	Manifests []map[string]any   `json:"manifests"`
	Shared    []plan.Declaration `json:"shared,omitempty"`

	// prepared is Manifests, ready to write.
	prepared []apply.Object
}

func newStoredPlan(owner apply.Owner, planned *plan.Plan, recipe blueprint.Blueprint, vars map[string]string, copySecrets bool) *storedPlan {
	namespace := planned.Namespace.Object()
	stored := &storedPlan{Shared: planned.Shared, Outline: outline{
		Namespace: namespace.GetName(), Labels: namespace.GetLabels(), Annotations: namespace.GetAnnotations(),
		Vars: vars, URL: recipe.URLRule(planned), Grace: recipe.Grace, Shared: stack.Names(planned.Shared),
	}}
	add := func(it item, manifest map[string]any) {
		stored.Outline.Items, stored.Manifests = append(stored.Outline.Items, it), append(stored.Manifests, manifest)
	}
	if copySecrets {
		for _, name := range planned.CopiedSecrets {
			add(item{Ref: apply.Ref{Type: apply.Type{APIVersion: "v1", Kind: "Secret"}, Namespace: namespace.GetName(), Name: name}, Copied: true}, nil)
		}
	}
	positions := map[string]int{}
	for _, declaration := range planned.Objects {
		it := item{Ref: apply.RefOf(declaration.Object())}
		for _, id := range declaration.DependsOn {
			if position, own := positions[id]; own {
				it.After = append(it.After, position)
			}
			it.NeedsStack = it.NeedsStack || slices.ContainsFunc(planned.Shared, func(shared plan.Declaration) bool { return shared.ID == id })
		}
		positions[declaration.ID] = len(stored.Manifests)
		add(it, declaration.Props)
	}
	stored.prepare(owner)
	for index, object := range stored.prepared {
		stored.Outline.Items[index].Hash = object.Hash
	}
	return stored
}

func (s *storedPlan) prepare(owner apply.Owner) {
	s.prepared = make([]apply.Object, len(s.Manifests))
	for index, manifest := range s.Manifests {
		if manifest != nil {
			s.prepared[index] = owner.Prepare(manifest)
		}
	}
}

// objectAt gives what to write for the item at a position.
func (s *storedPlan) objectAt(index int, copies map[int]apply.Object) apply.Object {
	if copied, found := copies[index]; found {
		return copied
	}
	return s.prepared[index]
}

// loadPlan reads the plan when a pass first has something to write.
func (p *pass) loadPlan(ctx context.Context) error {
	if p.plan != nil {
		return nil
	}
	data, err := p.plans.Get(ctx, p.entry.Value.Plan)
	var stored storedPlan
	if err == nil && (record.DecodeChunk(data, &stored) != nil || len(stored.Manifests) != len(p.items)) {
		err = record.ErrChunksLost
	}
	if errors.Is(err, record.ErrChunksLost) {
		return fault.Conflict.Errorf("the recorded plan cannot be read, so provision it again: %w", record.ErrChunksLost)
	}
	if err != nil {
		return fmt.Errorf("the plan: %w", err)
	}
	stored.prepare(p.site.owner)
	p.plan = &stored
	return nil
}
