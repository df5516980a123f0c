package kinds

import "strings"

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
// the table knows decides, so a custom resource that holds a pod template is merged as a workload is.
func MergeOf(kind, path string) Merge {
	for end, more := kind+path, true; more; _, end, more = strings.Cut(end, ".") {
		if merge, known := merges[end]; known {
			return merge
		}
	}
	return Merge{}
}

var merges = func() map[string]Merge {
	table := map[string]Merge{}
	add := func(merge Merge, ends string) {
		for end := range strings.FieldsSeq(ends) {
			table[end] = merge
		}
	}
	by := func(keys ...string) Merge { return Merge{Keys: keys} }

	add(by("name"), "containers initContainers ephemeralContainers env volumes imagePullSecrets schedulingGates resourceClaims")
	add(by("name"), "resources.claims ServiceAccount.secrets webhooks matchConditions variables")
	add(by("mountPath"), "volumeMounts")
	add(by("devicePath"), "volumeDevices")
	add(by("ip"), "hostAliases podIPs")
	add(by("uid"), "metadata.ownerReferences")
	add(by("type"), "status.conditions")
	add(by("topologyKey", "whenUnsatisfiable"), "topologySpreadConstraints")
	add(by("containerPort", "protocol"), "containers[].ports initContainers[].ports ephemeralContainers[].ports")
	add(by("port", "protocol"), "Service.spec.ports")
	add(Merge{Set: true}, "metadata.finalizers")
	add(Merge{Atomic: true}, "nodeSelector selector labelSelector namespaceSelector objectSelector podSelector ownerReferences[]")
	add(Merge{Atomic: true}, "fieldRef resourceFieldRef configMapKeyRef secretKeyRef secretRef imagePullSecrets[] roleRef")
	add(Merge{Atomic: true}, "nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution")
	add(Merge{}, "ServiceAccount.imagePullSecrets")
	return table
}()
