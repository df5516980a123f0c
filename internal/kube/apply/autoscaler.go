package apply

import (
	"context"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/kubeclient"
)

// yieldsReplicas reports whether a write must leave out an object's replicas,
// because another owner's autoscaler, such as one that KEDA made, has chosen
// them. The owner's own does not count: while a plan has it, that plan has no
// replicas, and one that has left the plan is about to be pruned.
func (a *Applier) yieldsReplicas(ctx context.Context, object Object, live *unstructured.Unstructured) (bool, error) {
	if _, stated, _ := unstructured.NestedFieldNoCopy(object.body.Object, "spec", "replicas"); !stated || live == nil || !wasAutoscaled(live) {
		return false, nil
	}
	resource := kubeclient.Resource{Group: "autoscaling", Version: "v2", Kind: "HorizontalPodAutoscaler", Plural: "horizontalpodautoscalers", Namespaced: true}
	autoscalers, err := kubeclient.For[*unstructured.Unstructured](a.client, resource).In(object.Namespace).Collect(ctx, kubeclient.ListOptions{})
	if apierrors.IsForbidden(err) {
		return true, nil // then it was not the owner's
	}
	return slices.ContainsFunc(autoscalers, func(autoscaler *unstructured.Unstructured) bool {
		target, _, _ := unstructured.NestedStringMap(autoscaler.Object, "spec", "scaleTargetRef")
		return target["kind"] == object.Kind && target["name"] == object.Name && !a.owner.Wrote(autoscaler)
	}), err
}

// wasAutoscaled reports whether the HorizontalPodAutoscaler controller was the last to set an object's replicas.
func wasAutoscaled(live *unstructured.Unstructured) bool {
	return slices.ContainsFunc(managedFields(live), func(entry map[string]any) bool {
		return entry["manager"] == "kube-controller-manager" && entry["subresource"] == "scale"
	})
}

func withoutReplicas(body *unstructured.Unstructured) *unstructured.Unstructured {
	edited := maps.Clone(body.Object)
	delete(ownMap(edited, "spec"), "replicas")
	return &unstructured.Unstructured{Object: edited}
}
