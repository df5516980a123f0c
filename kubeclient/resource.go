package kubeclient

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/kube/kinds"
)

// A Resource is a kind together with what its URL needs.
type Resource struct {
	Group      string `json:"group,omitempty"`
	Version    string `json:"version"`
	Kind       string `json:"kind"`
	Plural     string `json:"plural"`
	Namespaced bool   `json:"namespaced"`
}

// The common resources that every cluster has. [Client.Resolve] finds the others.
var (
	Namespaces             = builtin("", "Namespace")
	Nodes                  = builtin("", "Node")
	Pods                   = builtin("", "Pod")
	Services               = builtin("", "Service")
	ConfigMaps             = builtin("", "ConfigMap")
	Secrets                = builtin("", "Secret")
	ServiceAccounts        = builtin("", "ServiceAccount")
	Events                 = builtin("", "Event")
	PersistentVolumes      = builtin("", "PersistentVolume")
	PersistentVolumeClaims = builtin("", "PersistentVolumeClaim")
	ResourceQuotas         = builtin("", "ResourceQuota")
	LimitRanges            = builtin("", "LimitRange")

	Deployments              = builtin("apps", "Deployment")
	StatefulSets             = builtin("apps", "StatefulSet")
	DaemonSets               = builtin("apps", "DaemonSet")
	ReplicaSets              = builtin("apps", "ReplicaSet")
	Jobs                     = builtin("batch", "Job")
	CronJobs                 = builtin("batch", "CronJob")
	HorizontalPodAutoscalers = builtin("autoscaling", "HorizontalPodAutoscaler")
	PodDisruptionBudgets     = builtin("policy", "PodDisruptionBudget")

	Ingresses       = builtin("networking.k8s.io", "Ingress")
	IngressClasses  = builtin("networking.k8s.io", "IngressClass")
	NetworkPolicies = builtin("networking.k8s.io", "NetworkPolicy")
	EndpointSlices  = builtin("discovery.k8s.io", "EndpointSlice")

	Roles               = builtin("rbac.authorization.k8s.io", "Role")
	RoleBindings        = builtin("rbac.authorization.k8s.io", "RoleBinding")
	ClusterRoles        = builtin("rbac.authorization.k8s.io", "ClusterRole")
	ClusterRoleBindings = builtin("rbac.authorization.k8s.io", "ClusterRoleBinding")

	CustomResourceDefinitions = builtin("apiextensions.k8s.io", "CustomResourceDefinition")
	Leases                    = builtin("coordination.k8s.io", "Lease")
	PriorityClasses           = builtin("scheduling.k8s.io", "PriorityClass")
	StorageClasses            = builtin("storage.k8s.io", "StorageClass")
)

func builtin(group, kind string) Resource { return Resource(kinds.Must(group, kind)) }

// GroupVersionKind is the kind that the resource holds.
func (r Resource) GroupVersionKind() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: r.Group, Version: r.Version, Kind: r.Kind}
}

// Path gives the escaped path of the resource in a namespace, which may be
// empty, followed by the segments: a name, a subresource and so on. A segment
// that could lead anywhere else is an error.
func (r Resource) Path(namespace string, segments ...string) (string, error) {
	parts := groupVersionSegments(r.GroupVersionKind().GroupVersion())
	switch {
	case r.Namespaced && namespace != "":
		parts = append(parts, "namespaces", namespace)
	case r.Namespaced && len(segments) > 0:
		return "", fmt.Errorf("%s %q needs a namespace", cmp.Or(r.Kind, r.Plural), segments[0])
	}
	return joinSegments(append(append(parts, r.Plural), segments...))
}

func groupVersionSegments(version schema.GroupVersion) []string {
	if version.Group == "" {
		return []string{"api", version.Version}
	}
	return []string{"apis", version.Group, version.Version}
}

func joinSegments(segments []string) (string, error) {
	var path strings.Builder
	for _, segment := range segments {
		if segment == "" || segment == "." || segment == ".." || strings.ContainsAny(segment, "/%") {
			return "", fmt.Errorf("%q is not a valid name", segment)
		}
		path.WriteByte('/')
		path.WriteString(url.PathEscape(segment))
	}
	return path.String(), nil
}
