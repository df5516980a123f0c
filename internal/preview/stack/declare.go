package stack

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/state/record"
	"postern.dev/postern/plan"
)

// A Wish is the shared part of one plan.
type Wish struct {
	Cluster string
	Shared  []plan.Declaration
	// Update lets a singleton take another spec, which is otherwise drift.
	Update bool
}

// Check refuses a wish that contradicts a singleton. It writes nothing.
func (r *Registry) Check(ctx context.Context, wish Wish) error {
	return apply.Each(wish.Shared, func(_ int, declaration plan.Declaration) error {
		if declaration.Singleton == nil {
			return nil
		}
		known, err := r.records.Get(ctx, recordKey(wish.Cluster, nameOf(declaration)))
		if err != nil {
			return err
		}
		if !known.Exists() {
			return r.checkUnclaimed(ctx, wish.Cluster, declaration)
		}
		return r.checkDrift(ctx, known, declaration, wish.Update)
	})
}

// Declare records a wish that has passed [Registry.Check]. A definition takes
// the newest manifest; a singleton is checked again as it is written.
func (r *Registry) Declare(ctx context.Context, wish Wish) error {
	return apply.Each(wish.Shared, func(_ int, declaration plan.Declaration) error {
		_, err := r.declare(ctx, wish, declaration, true)
		return err
	})
}

func (r *Registry) declare(ctx context.Context, wish Wish, declaration plan.Declaration, overwrite bool) (entry, error) {
	manifest, err := json.Marshal(declaration.Props)
	if err != nil {
		return entry{}, err
	}
	wanted := r.recordOf(wish, declaration)
	var obsolete record.ChunkRef
	stored, err := r.records.Update(ctx, recordKey(wish.Cluster, wanted.Name), func(e *entry) (err error) {
		if e.Exists() {
			same := e.Value.Hash == wanted.Hash && slices.Equal(e.Value.After, wanted.After)
			// A pass sees a decided removal through, and then declares it anew.
			if same || !overwrite || e.Value.Removal.Decided {
				return record.ErrUnchanged
			}
			if err := r.checkDrift(ctx, *e, declaration, wish.Update); err != nil {
				return err
			}
		}
		if wanted.Manifest.Name == "" {
			wanted.Manifest, err = r.manifests.Put(ctx, e.Key, manifest)
		}
		obsolete, e.Value = e.Value.Manifest, wanted
		return err
	})
	if err != nil {
		return entry{}, err
	}
	for _, ref := range []record.ChunkRef{obsolete, wanted.Manifest} {
		if ref != stored.Value.Manifest {
			r.manifests.Discard(ctx, ref)
		}
	}
	return stored, nil
}

func (r *Registry) recordOf(wish Wish, declaration plan.Declaration) stackRecord {
	object := r.owner.Prepare(declaration.Props)
	wanted := stackRecord{Cluster: wish.Cluster, Name: nameOf(declaration), Object: object.Ref, Hash: object.Hash, Defines: declaration.Defines}
	if declaration.Singleton != nil {
		wanted.Fingerprint = declaration.Singleton.Fingerprint
	}
	for _, other := range wish.Shared {
		if slices.Contains(declaration.DependsOn, other.ID) {
			wanted.After = append(wanted.After, nameOf(other))
		}
	}
	return wanted
}

func (r *Registry) checkDrift(ctx context.Context, known entry, declaration plan.Declaration, update bool) error {
	name, ref := known.Value.Name, apply.RefOf(declaration.Object())
	switch {
	case known.Value.Removal.Decided:
		return nil
	case known.Value.Object.Key() != ref.Key():
		return fault.Conflict.Errorf("%s: the key %q belongs to %s; to give it to %s, first run: postern stacks remove %s",
			declaration.Origin, name, known.Value.Object, ref, name)
	case update, declaration.Singleton == nil, known.Value.Fingerprint == declaration.Singleton.Fingerprint:
		return nil
	}
	manifest, err := r.manifest(ctx, known)
	if err != nil && !errors.Is(err, record.ErrChunksLost) {
		return err
	}
	diff := apply.Diff(ref, &unstructured.Unstructured{Object: manifest}, declaration.Object())
	drift := fault.Conflict.Errorf("%s: drift: singleton %q exists with another spec; to change it for every environment, provision with --update-singletons\n%s",
		declaration.Origin, name, diff)
	return fault.WithDetails(drift, fault.Details{"singleton": name, "diff": diff})
}

// checkUnclaimed keeps two keys from fighting over one object.
func (r *Registry) checkUnclaimed(ctx context.Context, cluster string, declaration plan.Declaration) error {
	page, err := r.records.List(ctx, record.Query{})
	ref := apply.RefOf(declaration.Object())
	for _, other := range page.Records {
		if other.Value.Cluster == cluster && other.Value.Object.Key() == ref.Key() && other.Value.Name != nameOf(declaration) {
			return fault.Conflict.Errorf("%s: %s is already the singleton with the key %q", declaration.Origin, ref, other.Value.Name)
		}
	}
	return err
}

func (r *Registry) manifest(ctx context.Context, e entry) (map[string]any, error) {
	data, err := r.manifests.Get(ctx, e.Value.Manifest)
	if err != nil {
		return nil, fmt.Errorf("the manifest of %s: %w", e.Value.Name, err)
	}
	var manifest map[string]any
	err = record.DecodeChunk(data, &manifest)
	return manifest, err
}

// Preview says what a wish would write.
func (r *Registry) Preview(ctx context.Context, wish Wish) ([]apply.Change, error) {
	at, err := r.site(ctx, wish.Cluster)
	if err != nil {
		return nil, err
	}
	changes := make([]apply.Change, len(wish.Shared))
	err = apply.Each(wish.Shared, func(index int, declaration plan.Declaration) error {
		object := r.owner.Prepare(declaration.Props)
		live, err := at.get(ctx, object.Ref)
		switch {
		case err != nil:
		case live == nil:
			changes[index] = apply.Creation(object)
		case declaration.Defines != nil && !r.owner.Owns(live):
			changes[index] = apply.Change{Ref: object.Ref, Action: apply.Unchanged}
		default:
			changes[index], err = at.applier.Preview(ctx, object, live, apply.Options{})
		}
		return err
	})
	return changes, err
}
