package stack

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/state/record"
	"postern.dev/postern/plan"
)

// A Request asks for the shared objects of one plan.
type Request struct {
	Cluster   string
	Blueprint string
	Shared    []plan.Declaration
	// Update lets a singleton, or another blueprint's definition, take another spec, which is otherwise drift.
	Update bool
	// Specs gives, by blueprint, the spec that its files now hold for a definition. It is called only for one that would change.
	Specs func(ctx context.Context, definition apply.Ref) map[string]any
}

// Declare records a request that has passed [Registry.Check]. Each change is checked again as it is written.
func (r *Registry) Declare(ctx context.Context, request Request) error {
	return apply.Each(request.Shared, func(_ int, declaration plan.Declaration) error {
		_, err := r.declare(ctx, request, declaration, true)
		return err
	})
}

// declare stores one manifest, and then the record that names it. Without overwrite, a record that exists is left as it is.
func (r *Registry) declare(ctx context.Context, request Request, declaration plan.Declaration, overwrite bool) (objectRecord, error) {
	manifest, err := json.Marshal(declaration.Props)
	if err != nil {
		return objectRecord{}, err
	}
	wanted := r.recordOf(request, declaration)

	var obsolete record.ChunkRef
	stored, err := r.records.Update(ctx, recordKey(request.Cluster, wanted.Name), func(rec *objectRecord) (err error) {
		if overwrite { // otherwise the caller only restores a record, and may not be who brought the object
			wanted.Blueprint = &request.Blueprint
		}
		if rec.Exists() {
			same := rec.Value.Hash == wanted.Hash && slices.Equal(rec.Value.DependsOn, wanted.DependsOn)
			// A removal that has been decided is finished first, by Ensure, which then declares the object again.
			if same || !overwrite || rec.Value.Removal.Decided {
				return record.ErrUnchanged
			}
			if wanted.Blueprint, err = r.checkChange(ctx, *rec, request, declaration); err != nil {
				return err
			}
		}

		if wanted.Manifest.Name == "" { // this function runs again after a conflict
			wanted.Manifest, err = r.manifests.Put(ctx, rec.Key, manifest)
		}
		obsolete = rec.Value.Manifest
		rec.Value = wanted
		return err
	})
	if err != nil {
		return objectRecord{}, err
	}

	for _, ref := range []record.ChunkRef{obsolete, wanted.Manifest} {
		if ref != stored.Value.Manifest {
			r.manifests.Discard(ctx, ref)
		}
	}
	return stored, nil
}

func (r *Registry) recordOf(request Request, declaration plan.Declaration) storedObject {
	object := r.owner.Prepare(declaration.Props)
	wanted := storedObject{
		Cluster: request.Cluster, Name: nameOf(declaration), Object: object.Ref, Hash: object.Hash, Defines: declaration.Defines,
	}
	if declaration.Singleton != nil {
		wanted.Fingerprint = declaration.Singleton.Fingerprint
	}
	for _, other := range request.Shared {
		if slices.Contains(declaration.DependsOn, other.ID) {
			wanted.DependsOn = append(wanted.DependsOn, nameOf(other))
		}
	}
	return wanted
}

func (r *Registry) manifest(ctx context.Context, rec objectRecord) (map[string]any, error) {
	data, err := r.manifests.Get(ctx, rec.Value.Manifest)
	if err != nil {
		return nil, fmt.Errorf("the manifest of %s: %w", rec.Value.Name, err)
	}
	var manifest map[string]any
	err = record.DecodeChunk(data, &manifest)
	return manifest, err
}

// DryRun says what a request would write.
func (r *Registry) DryRun(ctx context.Context, request Request) ([]apply.Change, error) {
	at, err := r.target(ctx, request.Cluster)
	if err != nil {
		return nil, err
	}
	changes := make([]apply.Change, len(request.Shared))
	err = apply.Each(request.Shared, func(index int, declaration plan.Declaration) error {
		object := r.owner.Prepare(declaration.Props)
		live, err := at.get(ctx, object.Ref)
		switch {
		case err != nil:
			return err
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
