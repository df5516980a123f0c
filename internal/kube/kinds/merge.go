package kinds

import (
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// A Merge says how server-side apply merges a field. With the zero value a list is atomic, and a map is merged by member.
type Merge struct {
	// Keys identify the items of a list of maps.
	Keys []string
	// Set is for a list of scalars that is merged by value.
	Set bool
	// Atomic is for a map that is replaced whole.
	Atomic bool
}

// MergeOf describes a field of a kind, given a path such as ".spec.containers[].ports". The longest end of the path that
// the table knows decides, so a custom resource that holds a pod template has its lists merged as a workload does.
func MergeOf(kind schema.GroupKind, path string) Merge {
	for end, more := kind.Kind+path, true; more; _, end, more = strings.Cut(end, ".") {
		if merge, known := merges[end]; known {
			merge.Atomic = merge.Atomic && IsBuiltinGroup(kind.Group)
			return merge
		}
	}
	return Merge{}
}

// merges is held to a real apiserver by a test, but for the fields under status.
var merges = func() map[string]Merge {
	table := map[string]Merge{}
	add := func(merge Merge, ends string) {
		for end := range strings.FieldsSeq(ends) {
			table[end] = merge
		}
	}
	by := func(keys ...string) Merge { return Merge{Keys: keys} }

	add(by("name"), "containers initContainers ephemeralContainers env volumes imagePullSecrets schedulingGates resourceClaims")
	add(by("name"), "resources.claims evictionResponders ServiceAccount.secrets CSINode.spec.drivers webhooks matchConditions")
	add(by("mountPath"), "volumeMounts")
	add(by("devicePath"), "volumeDevices")
	add(by("ip"), "hostAliases podIPs")
	add(by("uid"), "metadata.ownerReferences")
	add(by("type"), "status.conditions status.addresses")
	add(by("topologyKey", "whenUnsatisfiable"), "topologySpreadConstraints")
	add(by("containerPort", "protocol"), "containers[].ports initContainers[].ports ephemeralContainers[].ports")
	add(by("port", "protocol"), "Service.spec.ports")
	add(Merge{Set: true}, "metadata.finalizers podCIDRs volumeLifecycleModes bindMountOptions disableResizePreemption skipNodeOperations")
	add(Merge{Atomic: true}, "nodeSelector selector labelSelector namespaceSelector objectSelector podSelector scopeSelector nodeTopology")
	add(Merge{Atomic: true}, "nodeAffinity.required nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution")
	add(Merge{Atomic: true}, "fieldRef resourceFieldRef configMapKeyRef secretKeyRef fileKeyRef secretRef roleRef claimRef")
	add(Merge{Atomic: true}, "ownerReferences[] imagePullSecrets[] evictionResponders[] ServiceAccount.secrets[] dataSource")
	add(Merge{Atomic: true}, "controllerExpandSecretRef controllerPublishSecretRef nodeExpandSecretRef")
	add(Merge{Atomic: true}, "nodePublishSecretRef nodeStageSecretRef")
	add(Merge{Atomic: true}, "Event.involvedObject Event.regarding Event.related defaultBackend.resource defaultBackend.service.port")
	add(Merge{}, "ServiceAccount.imagePullSecrets Job.status.conditions")
	return table
}()
