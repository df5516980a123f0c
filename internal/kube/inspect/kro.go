package inspect

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/kube/kinds"
	"postern.dev/postern/internal/kube/object"
	"postern.dev/postern/internal/kube/ready"
	"postern.dev/postern/kubeclient"
)

const (
	kroDefinitionLabel = "kro.run/resource-graph-definition-name"
	// maxNesting stops definitions that make instances of each other.
	maxNesting = 8
)

// KroDefinitions is the resource of kro's ResourceGraphDefinitions.
var KroDefinitions = kubeclient.Resource{
	Group: kinds.KroDefinition.Group, Version: "v1alpha1", Kind: kinds.KroDefinition.Kind, Plural: "resourcegraphdefinitions",
}

// IsKroInstance reports whether kro has taken an object on as an instance.
func IsKroInstance(live *unstructured.Unstructured) bool {
	return slices.Contains(live.GetFinalizers(), ready.KroFinalizer) &&
		live.GetKind() != KroDefinitions.Kind && live.GetLabels()[kroDefinitionLabel] != ""
}

// children finds what kro has made for an instance, and for the instances
// among those. kro sets no owner references, so only a label leads to them.
func (i Inspector) children(ctx context.Context, instance *unstructured.Unstructured, depth int) ([]*unstructured.Unstructured, error) {
	if depth == maxNesting || !IsKroInstance(instance) {
		return nil, nil
	}
	made, err := i.childKinds(ctx, instance.GetLabels()[kroDefinitionLabel])
	if err != nil {
		return nil, err
	}
	var found []*unstructured.Unstructured
	for _, kind := range made {
		children, err := i.listChildren(ctx, kind, instance)
		if err != nil {
			return nil, fmt.Errorf("list the %s objects of %s/%s: %w", kind.Kind, instance.GetKind(), instance.GetName(), err)
		}
		for _, child := range children {
			descendants, err := i.children(ctx, child, depth+1)
			if err != nil {
				return nil, err
			}
			found = append(append(found, child), descendants...)
		}
	}
	return found, nil
}

func (i Inspector) childKinds(ctx context.Context, name string) ([]schema.GroupVersionKind, error) {
	definition, err := kubeclient.For[*unstructured.Unstructured](i.Client, KroDefinitions).Get(ctx, name)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read %s/%s: %w", KroDefinitions.Kind, name, err)
	}
	var made []schema.GroupVersionKind
	for _, resource := range object.Maps(definition.Object, "spec", "resources") {
		kind := object.GroupVersionKind(object.Map(resource, "template"))
		if kind.Kind != "" && !slices.Contains(made, kind) {
			made = append(made, kind)
		}
	}
	return made, nil
}

// listChildren lists across all namespaces or, if that is forbidden, in those that children may be in.
func (i Inspector) listChildren(
	ctx context.Context, kind schema.GroupVersionKind, instance *unstructured.Unstructured,
) ([]*unstructured.Unstructured, error) {
	resource, err := i.Client.Resolve(ctx, kind)
	if kubeclient.IsUnknownKind(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	objects := kubeclient.For[*unstructured.Unstructured](i.Client, resource)
	options := kubeclient.ListOptions{LabelSelector: ready.KroInstanceLabel + "=" + string(instance.GetUID())}
	children, err := objects.Collect(ctx, options)
	if !apierrors.IsForbidden(err) {
		return children, err
	}
	// For what may not be listed, the instance's own status must do.
	if !resource.Namespaced || i.Namespace == "" {
		return nil, nil
	}
	for _, namespace := range i.namespaces() {
		found, err := objects.In(namespace).Collect(ctx, options)
		if err != nil && !apierrors.IsForbidden(err) {
			return nil, err
		}
		children = append(children, found...)
	}
	return children, nil
}
