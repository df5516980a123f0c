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

// A Request asks for the shared objects of one plan.
type Request struct {
	Cluster string
	Shared  []plan.Declaration
	// Update lets a singleton take another spec, which is otherwise drift.
	Update bool
}

// Check refuses a request that contradicts a singleton. It writes nothing.
func (r *Registry) Check(ctx context.Context, request Request) error {
	return apply.Each(request.Shared, func(_ int, declaration plan.Declaration) error {
		if declaration.Singleton == nil {
			return nil
		}
		known, err := r.records.Get(ctx, recordKey(request.Cluster, nameOf(declaration)))
		if err != nil {
			return err
		}
		if !known.Exists() {
			return r.checkUnclaimed(ctx, request.Cluster, declaration)
		}
		return r.checkDrift(ctx, known, declaration, request.Update)
	})
}

// Declare records a request that has passed [Registry.Check]. A definition takes
// the newest manifest; a singleton is checked again as it is written.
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
		if rec.Exists() {
			same := rec.Value.Hash == wanted.Hash && slices.Equal(rec.Value.DependsOn, wanted.DependsOn)
			// A removal that has been decided is finished first, by Ensure, which then declares the object again.
			if same || !overwrite || rec.Value.Removal.Decided {
				return record.ErrUnchanged
			}
			if err := r.checkDrift(ctx, *rec, declaration, request.Update); err != nil {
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

// checkDrift refuses to give a key to another object, or a singleton another spec without update.
func (r *Registry) checkDrift(ctx context.Context, known objectRecord, declaration plan.Declaration, update bool) error {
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
	drift := fault.Conflict.Errorf("%s: drift: singleton %q exists with another spec; "+
		"to change it for every environment, provision with --update-singletons\n%s", declaration.Origin, name, diff)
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
