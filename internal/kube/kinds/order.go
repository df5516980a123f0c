package kinds

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// A Stage is a set of kinds that can be written at once, after the kinds that they refer to. It says nothing of readiness.
type Stage int

// The stages, in order.
const (
	Definitions Stage = iota // namespaces and CRDs
	Foundations              // what pods mount, run as, or are bounded by
	Bindings                 // what needs a Role, or must be counted by a quota before a pod uses it
	Workloads                // everything else
	Webhooks                 // last, since they could block the rest
)

type position struct {
	group, kind string
	stage       Stage
}

// otherKinds marks the place of every kind that writeOrder does not name.
const otherKinds = "*"

// writeOrder puts what limits pods, then what pods use, before the pods. Its order is part of every stored plan's hash.
var writeOrder = []position{
	{"apiextensions.k8s.io", "CustomResourceDefinition", Definitions},
	{"kro.run", "ResourceGraphDefinition", Workloads},
	{"", "ResourceQuota", Foundations},
	{"", "LimitRange", Foundations},
	{"networking.k8s.io", "NetworkPolicy", Foundations},
	{"scheduling.k8s.io", "PriorityClass", Foundations},
	{"", "ServiceAccount", Foundations},
	{"rbac.authorization.k8s.io", "ClusterRole", Foundations},
	{"rbac.authorization.k8s.io", "Role", Foundations},
	{"rbac.authorization.k8s.io", "ClusterRoleBinding", Bindings},
	{"rbac.authorization.k8s.io", "RoleBinding", Bindings},
	{"", "Secret", Foundations},
	{"", "ConfigMap", Foundations},
	{"storage.k8s.io", "StorageClass", Foundations},
	{"", "PersistentVolume", Bindings},
	{"", "PersistentVolumeClaim", Bindings},
	{"", "Service", Bindings},
	{"apps", "StatefulSet", Workloads},
	{"apps", "DaemonSet", Workloads},
	{"apps", "Deployment", Workloads},
	{"apps", "ReplicaSet", Workloads},
	{"", "ReplicationController", Workloads},
	{"", "Pod", Workloads},
	{"batch", "Job", Workloads},
	{"batch", "CronJob", Workloads},
	{"", otherKinds, Workloads},
	{"admissionregistration.k8s.io", "MutatingWebhookConfiguration", Webhooks},
	{"admissionregistration.k8s.io", "ValidatingWebhookConfiguration", Webhooks},
}

// Rank is a kind's place in a list of objects that are written one by one. Like Helm, it goes by the name alone.
func Rank(kind string) int {
	if i := slices.IndexFunc(writeOrder, func(p position) bool { return p.kind == kind }); i >= 0 {
		return i
	}
	return Rank(otherKinds)
}

// StageOf gives the stage in which a kind is written, when objects are written in parallel.
func StageOf(kind schema.GroupKind) Stage {
	if kind == (schema.GroupKind{Kind: "Namespace"}) {
		return Definitions // It has no rank, because a plan keeps its namespace apart from its objects.
	}
	if p := writeOrder[Rank(kind.Kind)]; p.group == kind.Group {
		return p.stage
	}
	return Workloads
}
