package inventory

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/admission/offline"
	"postern.dev/postern/kubeclient"
)

// Metadata is never cached: a label that has just been set must count.
func (l *Live) Metadata(ctx context.Context, resource schema.GroupVersionResource, namespace, name string) (metav1.Object, error) {
	served := kubeclient.Resource{Group: resource.Group, Version: resource.Version, Plural: resource.Resource, Namespaced: namespace != ""}
	found, err := kubeclient.For[*metav1.PartialObjectMetadata](l.Kube, served).In(namespace).Get(ctx, name)
	if err != nil {
		return nil, ignoreNotFound(err)
	}
	return found, nil
}

// Metadata asks the cluster, since requests on subresources are too few to keep every Pod in memory for.
func (w *Watched) Metadata(ctx context.Context, resource schema.GroupVersionResource, namespace, name string) (metav1.Object, error) {
	return w.Live.Metadata(ctx, resource, namespace, name)
}

func (o *overlay) Metadata(ctx context.Context, resource schema.GroupVersionResource, namespace, name string) (metav1.Object, error) {
	objects := slices.Collect(o.objects)
	known := offline.DefinedKinds(objects)
	for _, fields := range objects {
		object := &unstructured.Unstructured{Object: fields}
		kind := known.Find(object.GroupVersionKind().GroupKind())
		if kind.Group == resource.Group && kind.Plural == resource.Resource && object.GetNamespace() == namespace && object.GetName() == name {
			return object, nil
		}
	}
	if o.base == nil {
		return nil, nil
	}
	return o.base.Metadata(ctx, resource, namespace, name)
}
