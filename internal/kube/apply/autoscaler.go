package apply

import (
	"context"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/kube/kinds"
	kubeobject "postern.dev/postern/internal/kube/object"
	"postern.dev/postern/kubeclient"
)

// bodyFor gives what to write. It leaves out the replicas if another owner's autoscaler, such as one that KEDA made, has
// chosen them. The owner's own autoscaler does not count: a plan that has one states no replicas, and one that has left
// the plan is about to be pruned.
func (a *Applier) bodyFor(ctx context.Context, object Object, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	_, stated := kubeobject.Map(object.body.Object, "spec")["replicas"]
	if !stated || object.OverridesAutoscaler || live == nil || !wasAutoscaled(live) {
		return object.body, nil
	}

	resource := kubeclient.Resource(kinds.Must("autoscaling", "HorizontalPodAutoscaler"))
	autoscalers, err := kubeclient.For[*unstructured.Unstructured](a.client, resource).
		In(object.Namespace).Collect(ctx, kubeclient.ListOptions{})
	foreign := slices.ContainsFunc(autoscalers, func(autoscaler *unstructured.Unstructured) bool {
		target := kubeobject.Map(autoscaler.Object, "spec", "scaleTargetRef")
		return target["kind"] == object.Kind && target["name"] == object.Name && !a.owner.Wrote(autoscaler)
	})
	// An owner that may not list autoscalers did not write this one.
	if !foreign && !apierrors.IsForbidden(err) {
		return object.body, err
	}

	edited := maps.Clone(object.body.Object)
	delete(ownMap(edited, "spec"), "replicas")
	return &unstructured.Unstructured{Object: edited}, nil
}

// wasAutoscaled reports whether the HorizontalPodAutoscaler controller was the last to set an object's replicas.
func wasAutoscaled(live *unstructured.Unstructured) bool {
	for _, entry := range kubeobject.Maps(live.Object, "metadata", "managedFields") {
		if entry["manager"] == "kube-controller-manager" && entry["subresource"] == "scale" {
			return true
		}
	}
	return false
}
