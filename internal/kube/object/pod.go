package object

import "k8s.io/apimachinery/pkg/runtime/schema"

// podOwners gives, for each built-in workload, the kind that directly owns its Pods.
var podOwners = map[schema.GroupKind]schema.GroupVersionKind{
	{Kind: "ReplicationController"}:      {Version: "v1", Kind: "ReplicationController"},
	{Group: "apps", Kind: "ReplicaSet"}:  {Group: "apps", Version: "v1", Kind: "ReplicaSet"},
	{Group: "apps", Kind: "Deployment"}:  {Group: "apps", Version: "v1", Kind: "ReplicaSet"},
	{Group: "apps", Kind: "StatefulSet"}: {Group: "apps", Version: "v1", Kind: "StatefulSet"},
	{Group: "apps", Kind: "DaemonSet"}:   {Group: "apps", Version: "v1", Kind: "DaemonSet"},
	{Group: "batch", Kind: "Job"}:        {Group: "batch", Version: "v1", Kind: "Job"},
	{Group: "batch", Kind: "CronJob"}:    {Group: "batch", Version: "v1", Kind: "Job"},
}

// PodOwner gives the kind that directly owns a workload's Pods. It reports false unless the kind is a built-in workload.
func PodOwner(workload schema.GroupKind) (schema.GroupVersionKind, bool) {
	owner, ok := podOwners[workload]
	return owner, ok
}

// PodTemplatePath is where a kind keeps the metadata and spec of its Pods. It is empty for a Pod.
// Any other kind gets the usual place, which custom workloads such as Argo's Rollout use too.
func PodTemplatePath(kind schema.GroupKind) []string {
	switch kind {
	case schema.GroupKind{Kind: "Pod"}:
		return nil
	case schema.GroupKind{Group: "batch", Kind: "CronJob"}:
		return []string{"spec", "jobTemplate", "spec", "template"}
	}
	return []string{"spec", "template"}
}
