package stack

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/state/record"
	"postern.dev/postern/plan"
)

// Check refuses a request that contradicts a singleton, or another blueprint's definition. It writes nothing.
func (r *Registry) Check(ctx context.Context, request Request) error {
	return apply.Each(request.Shared, func(_ int, declaration plan.Declaration) error {
		known, err := r.records.Get(ctx, recordKey(request.Cluster, nameOf(declaration)))
		if err != nil {
			return err
		}
		if !known.Exists() {
			return r.checkUnclaimed(ctx, request, declaration)
		}
		_, err = r.checkChange(ctx, known, request, declaration)
		return err
	})
}

// checkUnclaimed keeps two keys from fighting over one object, and two definitions over one kind.
func (r *Registry) checkUnclaimed(ctx context.Context, request Request, declaration plan.Declaration) error {
	page, err := r.records.List(ctx, record.Query{})
	ref, defines := apply.RefOf(declaration.Object()), declaration.Defines
	for _, rec := range page.Records {
		other := rec.Value
		switch {
		case other.Cluster != request.Cluster, other.Name == nameOf(declaration):
		case other.Object.Key() == ref.Key():
			return fault.Conflict.Errorf("%s: %s is already the singleton with the key %q", declaration.Origin, ref, other.Name)
		case defines != nil && other.Defines != nil && defines.Group == other.Defines.Group && defines.Kind == other.Defines.Kind:
			return fault.Conflict.Errorf("%s: %s cannot define the kind %s with %s, since %s defines it with %s; "+
				"use another kind, or first run: postern stacks remove %[6]s",
				declaration.Origin, blueprintName(&request.Blueprint), defines.Kind, ref, blueprintName(other.Blueprint), other.Name)
		}
	}
	return err
}

// checkChange refuses a declaration that may not replace what is recorded. Otherwise it gives the blueprint to record with it.
func (r *Registry) checkChange(ctx context.Context, known objectRecord, request Request, declaration plan.Declaration) (*string, error) {
	stored, wanted := known.Value, r.recordOf(request, declaration)
	switch {
	case stored.Removal.Decided:
		return nil, nil
	case stored.Object.Key() != wanted.Object.Key():
		return nil, fault.Conflict.Errorf("%s: the key %q belongs to %s; to give it to %s, first run: postern stacks remove %s",
			declaration.Origin, stored.Name, stored.Object, wanted.Object, stored.Name)
	case stored.Hash == wanted.Hash, declaration.Singleton != nil && stored.Fingerprint == wanted.Fingerprint:
		return stored.Blueprint, nil
	case request.Update:
		return &request.Blueprint, nil
	}

	manifest, err := r.manifest(ctx, known)
	if err != nil && !errors.Is(err, record.ErrChunksLost) {
		return nil, err
	}
	owner, role := stored.Blueprint, "singleton"
	if declaration.Singleton == nil {
		var allowed bool
		if owner, allowed = request.mayRedefine(ctx, stored, manifest["spec"], declaration.Props["spec"]); allowed {
			return owner, nil
		}
		role = "definition"
	}

	diff := apply.Diff(wanted.Object, &unstructured.Unstructured{Object: manifest}, declaration.Object())
	whose := ""
	if owner != nil && *owner != request.Blueprint {
		whose = fmt.Sprintf(", from %s, than %s asks for", blueprintName(owner), blueprintName(&request.Blueprint))
	}
	drift := fault.Conflict.Errorf("%s: drift: %s %q exists with another spec%s; "+
		"to change it for every environment, provision with --update-singletons\n%s", declaration.Origin, role, stored.Name, whose, diff)
	return nil, fault.WithDetails(drift, fault.Details{role: stored.Name, "diff": diff})
}

// mayRedefine finds the blueprint that brought a definition, and reports whether the request may give it the wanted spec.
// It may if it is that blueprint's, or if that blueprint's files hold the same spec by now, as when the two share a file.
func (q Request) mayRedefine(ctx context.Context, stored storedObject, current, wanted any) (owner *string, allowed bool) {
	owner = stored.Blueprint
	if reflect.DeepEqual(current, wanted) || owner != nil && *owner == q.Blueprint {
		return owner, true
	}
	specs := q.Specs(ctx, stored.Object)
	if owner != nil {
		return owner, reflect.DeepEqual(specs[*owner], wanted)
	}
	for _, name := range slices.Sorted(maps.Keys(specs)) {
		if reflect.DeepEqual(specs[name], current) {
			return &name, false
		}
	}
	return &q.Blueprint, true
}

func blueprintName(name *string) string {
	switch {
	case name == nil:
		return "an earlier provision"
	case *name == "":
		return "the default blueprint"
	}
	return "blueprint " + *name
}
