package rbac

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/kube/kinds"
	"postern.dev/postern/internal/operator"
	"postern.dev/postern/internal/preview/blueprint"
)

// allowChildren lets the provisioner judge what a blueprint lets kro make outside an environment's namespace.
func allowChildren(rights operator.Rights, b blueprint.Blueprint, shared []*unstructured.Unstructured) {
	for _, pattern := range b.Children.ClusterKinds {
		for _, kind := range kindsOf(pattern) {
			rights.Add(clusterWide, allow("list", resourceOf(kind))...)
		}
	}
	for _, namespace := range b.Children.Namespaces {
		if blueprint.IsTemplate(namespace) { // no Role can be made ahead in a namespace whose name is not known
			namespace = clusterWide
		}
		rights.Add(namespace, allow("list", namespacedChildren(shared)...)...)
	}
}

// namespacedChildren gives what kro definitions make, and what explains a workload's trouble.
// It leaves out Secrets, which are ready once they exist.
func namespacedChildren(shared []*unstructured.Unstructured) []schema.GroupResource {
	children := resources("events pods replicasets.apps")
	for _, object := range shared {
		if object.GroupVersionKind().GroupKind() != kinds.KroDefinition {
			continue
		}
		for _, kind := range kinds.UsedByKro(object.Object) {
			builtin, known := kinds.Find(kind.Group, kind.Kind)
			if (!known || builtin.Namespaced) && kind != (schema.GroupKind{Kind: "Secret"}) {
				children = append(children, resourceOf(kind))
			}
		}
	}
	return children
}
