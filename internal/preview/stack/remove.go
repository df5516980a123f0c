package stack

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/state/record"
)

// Remove deletes a definition or a singleton that Postern made and that
// nothing uses, and reports whether it has gone yet. users lists the live
// environments that name it.
//
// It proposes the removal and only then looks for users; a provision records
// itself and only then looks for a proposal, which it cancels. So one of the
// two always sees the other, however long either is held up.
func (r *Registry) Remove(ctx context.Context, cluster, name string, users func(context.Context) ([]string, error)) (gone bool, err error) {
	at, err := r.site(ctx, cluster)
	if err != nil {
		return false, err
	}
	proposal := rand.Text()
	e, err := r.records.Update(ctx, recordKey(cluster, name), func(e *entry) error {
		switch {
		case !e.Exists():
			return fault.NotFound.Errorf("there is no definition or singleton %q; 'postern stacks' lists them", name)
		case e.Value.Removal.Decided:
			return record.ErrUnchanged
		}
		e.Value.Removal = removal{Proposal: proposal}
		return nil
	})
	if err == nil && !e.Value.Removal.Decided {
		e, err = at.decide(ctx, e, users)
	}
	if err != nil {
		// A proposal that stays behind does no harm: only this call could have decided it.
		_, _ = at.withdraw(ctx, recordKey(cluster, name), proposal)
		return false, err
	}
	return at.finishRemoval(ctx, e)
}

func (s site) decide(ctx context.Context, proposed entry, users func(context.Context) ([]string, error)) (entry, error) {
	r := proposed.Value
	live, err := s.get(ctx, r.Object)
	if err != nil {
		return entry{}, err
	}
	decision := removal{Decided: true}
	if live != nil {
		if !s.owner.Owns(live) {
			return entry{}, fault.Conflict.Errorf("%s was not made by Postern, which deletes only what it made", r.Object)
		}
		decision.UID = live.GetUID()
	}
	if err := s.checkUnused(ctx, Member{entry: proposed, live: live}, users); err != nil {
		return entry{}, err
	}
	return s.records.Update(ctx, proposed.Key, func(e *entry) error {
		if e.Value.Removal != r.Removal && e.Value.Removal != decision {
			return fault.Conflict.Errorf("%s is still in use: a provision has just asked for it", r.Name)
		}
		e.Value.Removal = decision
		return nil
	})
}

func (s site) checkUnused(ctx context.Context, member Member, users func(context.Context) ([]string, error)) error {
	r := member.entry.Value
	environments, err := users(ctx)
	if err != nil {
		return err
	}
	if len(environments) > 0 {
		return fault.Conflict.Errorf("%s is still in use by these environments: %s", r.Name, strings.Join(environments, ", "))
	}
	page, err := s.records.List(ctx, record.Query{})
	if err != nil {
		return err
	}
	if len(page.Unreadable) > 0 {
		return page.Unreadable[0]
	}
	for _, other := range page.Records {
		if other.Value.Cluster == r.Cluster && slices.Contains(other.Value.After, r.Name) {
			return fault.Conflict.Errorf("%s is still in use by %s; remove that first", r.Name, other.Value.Name)
		}
	}
	if r.Defines == nil {
		return nil
	}
	count, err := s.countInstances(ctx, member)
	if err != nil {
		return fmt.Errorf("%s stays, since it may have instances: %w", r.Name, err)
	}
	if count > 0 {
		return fault.Conflict.Errorf("%s is still in use: the cluster has %d of kind %s", r.Name, count, r.Defines.Kind)
	}
	return nil
}

// withdraw cancels the given proposal, or with "" any.
func (s site) withdraw(ctx context.Context, key, proposal string) (entry, error) {
	return s.records.Update(ctx, key, func(e *entry) error {
		if open := e.Value.Removal.Proposal; open == "" || (proposal != "" && open != proposal) {
			return record.ErrUnchanged
		}
		e.Value.Removal = removal{}
		return nil
	})
}

// finishRemoval deletes the object of a decided removal and, once that has gone, its record.
func (s site) finishRemoval(ctx context.Context, e entry) (gone bool, err error) {
	for _, asked := range []bool{false, true} {
		live, err := s.get(ctx, e.Value.Object)
		if err != nil {
			return false, err
		}
		if live == nil || live.GetUID() != e.Value.Removal.UID {
			break
		}
		if asked {
			return false, nil
		}
		if err := s.applier.Delete(ctx, live); err != nil {
			return false, err
		}
	}
	if err := s.records.Delete(ctx, e); err != nil && !errors.Is(err, record.ErrStale) {
		return false, err
	}
	s.manifests.Discard(ctx, e.Value.Manifest)
	return true, nil
}

// Tick finishes decided removals and removes manifests that no record names.
func (r *Registry) Tick(ctx context.Context, report func(subject, action string, err error)) error {
	page, err := r.records.List(ctx, record.Query{})
	if err != nil {
		return err
	}
	wanted := map[string]bool{}
	for _, e := range page.Records {
		wanted[e.Value.Manifest.Name] = true
		if !e.Value.Removal.Decided {
			continue
		}
		gone := false
		at, err := r.site(ctx, e.Value.Cluster)
		if err == nil {
			gone, err = at.finishRemoval(ctx, e)
		}
		if gone || err != nil {
			report(e.Value.Name, "removed", err)
		}
	}
	_, err = r.manifests.Sweep(ctx, r.options.Now(), func(key, name string) bool {
		return wanted[name] || slices.ContainsFunc(page.Unreadable, func(failure *record.UnreadableError) bool { return failure.Key == key })
	})
	return err
}
