package offline

import (
	"cmp"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// A workload is a kind that creates Pods.
type workload struct {
	template []string
	// The Pod's direct owner.
	ownerVersion, ownerKind string
}

var podTemplate = []string{"spec", "template"}

var workloads = map[string]workload{
	"ReplicationController": {podTemplate, "v1", "ReplicationController"},
	"ReplicaSet.apps":       {podTemplate, "apps/v1", "ReplicaSet"},
	"Deployment.apps":       {podTemplate, "apps/v1", "ReplicaSet"},
	"StatefulSet.apps":      {podTemplate, "apps/v1", "StatefulSet"},
	"DaemonSet.apps":        {podTemplate, "apps/v1", "DaemonSet"},
	"Job.batch":             {podTemplate, "batch/v1", "Job"},
	"CronJob.batch":         {[]string{"spec", "jobTemplate", "spec", "template"}, "batch/v1", "Job"},
}

// PodSuffix stands for what a controller adds to a workload's name.
const PodSuffix = "-0"

func groupKind(object map[string]any) string {
	return (&unstructured.Unstructured{Object: object}).GroupVersionKind().GroupKind().String()
}

func descend(object map[string]any, path ...string) map[string]any {
	for _, name := range path {
		object = child(object, name)
	}
	return object
}

// PodOf makes the Pod that a workload would create, and gives the path of its template. It is nil for any other object.
func PodOf(object map[string]any) (pod map[string]any, path string) {
	kind, ok := workloads[groupKind(object)]
	template := descend(object, kind.template...)
	if !ok || template == nil {
		return nil, ""
	}
	owner := unstructured.Unstructured{Object: object}
	name := cmp.Or(owner.GetName(), strings.TrimSuffix(owner.GetGenerateName(), "-"))

	pod, _ = clone(template, true).(map[string]any)
	pod["apiVersion"], pod["kind"] = "v1", "Pod"
	metadata := ensure(pod, "metadata")
	if metadata == nil {
		return nil, ""
	}
	metadata["name"], metadata["generateName"], metadata["namespace"] = name+PodSuffix, name+"-", owner.GetNamespace()
	metadata["ownerReferences"] = []any{map[string]any{
		"apiVersion": kind.ownerVersion, "kind": kind.ownerKind, "name": name, "controller": true, "blockOwnerDeletion": true,
	}}
	ApplyDefaults(pod)
	return pod, strings.Join(kind.template, ".")
}
