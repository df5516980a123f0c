package apply

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/kubeclient"
)

// A Snapshot is what a cluster was seen to hold.
type Snapshot map[Key]*unstructured.Unstructured

// Add puts objects in, replacing earlier versions of them.
func (s Snapshot) Add(objects ...*unstructured.Unstructured) {
	for _, object := range objects {
		s[RefOf(object).Key()] = object
	}
}

// Objects lists the snapshot by kind and name.
func (s Snapshot) Objects() []*unstructured.Unstructured {
	return slices.SortedFunc(maps.Values(s), func(a, b *unstructured.Unstructured) int {
		return cmp.Or(cmp.Compare(a.GetKind(), b.GetKind()), cmp.Compare(a.GetName(), b.GetName()))
	})
}

// ObserveOptions say what to list.
type ObserveOptions struct {
	// Namespace is where namespaced kinds are listed. With none, they are left out.
	Namespace string
	Types     []Type
	// Optional picks the kinds that count as empty if listing them is forbidden. Nil picks none.
	Optional func(Type) bool
	// Whole picks the kinds of which more than metadata is needed. Nil picks none.
	Whole func(schema.GroupKind) bool
}

// Observe lists each kind once, in parallel: everything in the namespace, and
// what has the owner's labels at cluster scope. A kind that is not served is empty.
func (a *Applier) Observe(ctx context.Context, options ObserveOptions) (Snapshot, error) {
	lists := make([][]*unstructured.Unstructured, len(options.Types))
	failures := make([]error, len(options.Types))
	_ = Each(options.Types, func(index int, t Type) error {
		lists[index], failures[index] = a.list(ctx, options, t)
		return nil
	})
	snapshot := Snapshot{}
	for index, err := range failures {
		optional := apierrors.IsForbidden(err) && options.Optional != nil && options.Optional(options.Types[index])
		// The first is enough: one cause tends to fail them all.
		if err != nil && !isAbsent(err) && !optional {
			return nil, fmt.Errorf("list %s objects: %w", options.Types[index].Kind, err)
		}
		snapshot.Add(lists[index]...)
	}
	return snapshot, nil
}

func (a *Applier) list(ctx context.Context, options ObserveOptions, t Type) ([]*unstructured.Unstructured, error) {
	resource, err := a.client.Resolve(ctx, t.GroupVersionKind())
	if err != nil || (resource.Namespaced && options.Namespace == "") {
		return nil, err
	}
	var listing kubeclient.ListOptions
	if !resource.Namespaced {
		listing.LabelSelector = labels.Set(a.owner.Labels).String()
	}
	if options.Whole != nil && options.Whole(t.GroupKind()) {
		return kubeclient.For[*unstructured.Unstructured](a.client, resource).In(options.Namespace).Collect(ctx, listing)
	}
	partials, err := kubeclient.For[*metav1.PartialObjectMetadata](a.client, resource).In(options.Namespace).Collect(ctx, listing)
	if err != nil {
		return nil, err
	}
	objects := make([]*unstructured.Unstructured, len(partials))
	for index, partial := range partials {
		metadata, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&partial.ObjectMeta)
		if err != nil {
			return nil, err
		}
		objects[index] = &unstructured.Unstructured{Object: map[string]any{"apiVersion": t.APIVersion, "kind": t.Kind, "metadata": metadata}}
	}
	return objects, nil
}
