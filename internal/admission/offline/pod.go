package offline

import (
	"cmp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/kube/object"
)

// PodSuffix stands for what a controller adds to a workload's name.
const PodSuffix = "-0"

// PodOf makes the Pod that a workload would create, and gives the path of its template. It is nil for any other object.
func PodOf(workload map[string]any) (pod map[string]any, path string) {
	kind := object.GroupVersionKind(workload).GroupKind()
	owner, isWorkload := object.PodOwner(kind)
	template := object.Map(workload, object.PodTemplatePath(kind)...)
	if !isWorkload || template == nil {
		return nil, ""
	}
	pod = object.CopyWithoutNulls(template)
	metadata := object.EnsureMap(pod, "metadata")
	if metadata == nil {
		return nil, ""
	}

	generateName := object.String(workload, "metadata", "generateName")
	name := cmp.Or(object.String(workload, "metadata", "name"), strings.TrimSuffix(generateName, "-"))
	pod["apiVersion"], pod["kind"] = "v1", "Pod"
	metadata["name"] = name + PodSuffix
	metadata["generateName"] = name + "-"
	metadata["namespace"] = object.String(workload, "metadata", "namespace")
	metadata["ownerReferences"] = []any{fields{
		"apiVersion": owner.GroupVersion().String(), "kind": owner.Kind, "name": name, "controller": true, "blockOwnerDeletion": true,
	}}
	ApplyDefaults(pod)
	return pod, strings.Join(object.PodTemplatePath(kind), ".")
}

// MadeByWorkload reports whether an object's controller is a built-in workload, whose template [PodOf] can read.
func MadeByWorkload(fields map[string]any) bool {
	owner := metav1.GetControllerOf(&unstructured.Unstructured{Object: fields})
	if owner == nil {
		return false
	}
	_, isWorkload := object.PodOwner(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind())
	return isWorkload
}
