package stack

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/state"
	"postern.dev/postern/internal/state/record"
)

// Users lists the live environments that name a shared object.
type Users func(context.Context) ([]string, error)

// Remove deletes a definition or a singleton that Postern made and that nothing uses, and reports whether it has gone yet.
//
// It proposes the removal and only then looks for users; a provision records itself and only then looks for a proposal,
// which it cancels. So one of the two always sees the other, however long either is held up.
func (r *Registry) Remove(ctx context.Context, cluster, name string, users Users) (gone bool, err error) {
	at, err := r.target(ctx, cluster)
	if err != nil {
		return false, err
	}
	proposal := rand.Text()
	rec, err := r.records.Update(ctx, recordKey(cluster, name), func(rec *objectRecord) error {
		switch {
		case !rec.Exists():
			return fault.NotFound.Errorf("there is no definition or singleton %q; 'postern stacks' lists them", name)
		case rec.Value.Removal.Decided:
			return record.ErrUnchanged
		}
		rec.Value.Removal = removal{Proposal: proposal}
		return nil
	})
	if err == nil && !rec.Value.Removal.Decided {
		rec, err = at.decide(ctx, rec, users)
	}
	if err != nil {
		// A proposal that stays behind does no harm: only this call could have decided it.
		_, _ = r.cancelRemoval(ctx, recordKey(cluster, name), proposal)
		return false, err
	}
	return at.finishRemoval(ctx, rec)
}

// decide makes a proposed removal final, if nothing uses the object and nobody has cancelled the proposal.
func (t target) decide(ctx context.Context, proposed objectRecord, users Users) (objectRecord, error) {
	stored := proposed.Value
	live, err := t.get(ctx, stored.Object)
	if err != nil {
		return objectRecord{}, err
	}
	decision := removal{Decided: true}
	if live != nil {
		if !t.registry.owner.Owns(live) {
			return objectRecord{}, fault.Conflict.Errorf("%s was not made by Postern, which deletes only what it made", stored.Object)
		}
		decision.UID = live.GetUID()
	}
	if err := t.checkUnused(ctx, Member{record: proposed, live: live}, users); err != nil {
		return objectRecord{}, err
	}
	return t.registry.records.Update(ctx, proposed.Key, func(rec *objectRecord) error {
		if rec.Value.Removal != stored.Removal && rec.Value.Removal != decision {
			return fault.Conflict.Errorf("%s is still in use: a provision has just asked for it", stored.Name)
		}
		rec.Value.Removal = decision
		return nil
	})
}

func (t target) checkUnused(ctx context.Context, member Member, users Users) error {
	stored := member.record.Value
	environments, err := users(ctx)
	if err != nil {
		return err
	}
	if len(environments) > 0 {
		return fault.Conflict.Errorf("%s is still in use by these environments: %s", stored.Name, strings.Join(environments, ", "))
	}

	page, err := t.registry.records.List(ctx, record.Query{})
	if err != nil {
		return err
	}
	if len(page.Unreadable) > 0 {
		return page.Unreadable[0]
	}
	for _, other := range page.Records {
		if other.Value.Cluster == stored.Cluster && slices.Contains(other.Value.DependsOn, stored.Name) {
			return fault.Conflict.Errorf("%s is still in use by %s; remove that first", stored.Name, other.Value.Name)
		}
	}

	if stored.Defines == nil {
		return nil
	}
	count, err := t.countInstances(ctx, member)
	if err != nil {
		return fmt.Errorf("%s stays, since it may have instances: %w", stored.Name, err)
	}
	if count > 0 {
		return fault.Conflict.Errorf("%s is still in use: the cluster has %d of kind %s", stored.Name, count, stored.Defines.Kind)
	}
	return nil
}

// cancelRemoval cancels the given proposal, or with "" any.
func (r *Registry) cancelRemoval(ctx context.Context, key, proposal string) (objectRecord, error) {
	return r.records.Update(ctx, key, func(rec *objectRecord) error {
		open := rec.Value.Removal.Proposal
		if open == "" || (proposal != "" && open != proposal) {
			return record.ErrUnchanged
		}
		rec.Value.Removal = removal{}
		return nil
	})
}

// finishRemoval deletes the object of a decided removal and, once that has gone, its record.
func (t target) finishRemoval(ctx context.Context, rec objectRecord) (gone bool, err error) {
	remains := func(live *unstructured.Unstructured) bool {
		return live != nil && live.GetUID() == rec.Value.Removal.UID
	}
	live, err := t.get(ctx, rec.Value.Object)
	if err == nil && remains(live) {
		if err := t.applier.Delete(ctx, live); err != nil {
			return false, err
		}
		live, err = t.get(ctx, rec.Value.Object) // finalizers may hold it
	}
	if err != nil || remains(live) {
		return false, err
	}

	if err := t.registry.records.Delete(ctx, rec); err != nil && !errors.Is(err, record.ErrStale) {
		return false, err
	}
	t.registry.manifests.Discard(ctx, rec.Value.Manifest)
	return true, nil
}

// Tick finishes decided removals and removes manifests that no record names.
func (r *Registry) Tick(ctx context.Context) (actions []state.Action, err error) {
	page, err := r.records.List(ctx, record.Query{})
	if err != nil {
		return nil, err
	}
	wanted := map[string]bool{}
	for _, rec := range page.Records {
		wanted[rec.Value.Manifest.Name] = true
		if !rec.Value.Removal.Decided {
			continue
		}
		gone := false
		at, err := r.target(ctx, rec.Value.Cluster)
		if err == nil {
			gone, err = at.finishRemoval(ctx, rec)
		}
		if gone || err != nil {
			actions = append(actions, state.NewAction(rec.Value.Name, "removed", err))
		}
	}

	_, err = r.manifests.Sweep(ctx, r.options.Now(), func(key, name string) bool {
		return wanted[name] || slices.ContainsFunc(page.Unreadable, func(failure *record.UnreadableError) bool { return failure.Key == key })
	})
	return actions, err
}
