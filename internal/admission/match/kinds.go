package match

import (
	"slices"
	"strings"
)

// A Kind describes one of the kinds that every apiserver serves, for work done with no cluster to ask.
type Kind struct {
	Group, Version, Kind, Plural string
	Namespaced                   bool
}

// BuiltinKinds returns the built-in kinds of that name: Event is in two groups.
func BuiltinKinds(kind string) []Kind {
	return slices.DeleteFunc(slices.Clone(builtinKinds), func(k Kind) bool { return k.Kind != kind })
}

// BuiltinKind finds a built-in kind by group and name.
func BuiltinKind(group, kind string) (Kind, bool) {
	return findKind(func(k Kind) bool { return k.Group == group && k.Kind == kind })
}

// BuiltinResource finds a built-in kind by its plural.
func BuiltinResource(plural string) (Kind, bool) {
	return findKind(func(k Kind) bool { return k.Plural == plural })
}

// IsBuiltinGroup reports whether a group has built-in kinds.
func IsBuiltinGroup(group string) bool {
	_, ok := findKind(func(k Kind) bool { return k.Group == group })
	return ok
}

// Misplaced finds the built-in kind of that name, if the group is not its own and cannot be a custom resource's, which has a dot.
func Misplaced(group, kind string) (Kind, bool) {
	if _, exists := BuiltinKind(group, kind); exists || strings.Contains(group, ".") {
		return Kind{}, false
	}
	return findKind(func(k Kind) bool { return k.Kind == kind })
}

// Misspelt finds the built-in kind that a name differs from only in its case, or by being the plural.
func Misspelt(kind string) (Kind, bool) {
	return findKind(func(k Kind) bool {
		return kind != k.Kind && (strings.EqualFold(kind, k.Kind) || strings.EqualFold(kind, k.Plural))
	})
}

func findKind(wanted func(Kind) bool) (Kind, bool) {
	if i := slices.IndexFunc(builtinKinds, wanted); i >= 0 {
		return builtinKinds[i], true
	}
	return Kind{}, false
}

// Plural is a kind's resource name by the usual convention, which a custom resource is free to break.
func Plural(kind string) string {
	name := strings.ToLower(kind)
	switch {
	case name == "endpoints":
		return name
	case hasSuffix(name, "s", "x", "ch", "sh"):
		return name + "es"
	case hasSuffix(name, "y") && !hasSuffix(name, "ay", "ey", "oy", "uy"):
		return strings.TrimSuffix(name, "y") + "ies"
	}
	return name + "s"
}

func hasSuffix(s string, suffixes ...string) bool {
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(s, suffix) })
}

// A Subresource is where a kind that is never stored, such as Scale, reaches admission.
type Subresource struct{ Group, Parent, Name string }

// SubresourceOf finds the subresource that carries kind.
func SubresourceOf(kind string) (Subresource, bool) {
	sub, ok := subresourceKinds[kind]
	return sub, ok
}

func connects(subresource string) bool {
	return slices.Contains([]string{"exec", "attach", "portforward", "proxy"}, subresource)
}

var subresourceKinds = map[string]Subresource{
	"Scale":                 {Any, Any, "scale"},
	"Eviction":              {"", "pods", "eviction"},
	"Binding":               {"", "pods", "binding"},
	"TokenRequest":          {"", "serviceaccounts", "token"},
	"PodExecOptions":        {"", "pods", "exec"},
	"PodAttachOptions":      {"", "pods", "attach"},
	"PodPortForwardOptions": {"", "pods", "portforward"},
	"PodProxyOptions":       {"", "pods", "proxy"},
	"ServiceProxyOptions":   {"", "services", "proxy"},
	"NodeProxyOptions":      {"", "nodes", "proxy"},
}

var builtinKinds = slices.Concat(
	group("", "v1", "ConfigMap Endpoints Event LimitRange PersistentVolumeClaim Pod PodTemplate ReplicationController "+
		"ResourceQuota Secret Service ServiceAccount", "Namespace Node PersistentVolume"),
	group("admissionregistration.k8s.io", "v1", "", "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding "+
		"MutatingWebhookConfiguration ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration"),
	group("apiextensions.k8s.io", "v1", "", "CustomResourceDefinition"),
	group("apiregistration.k8s.io", "v1", "", "APIService"),
	group("apps", "v1", "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet", ""),
	group("autoscaling", "v2", "HorizontalPodAutoscaler", ""),
	group("batch", "v1", "CronJob Job", ""),
	group("certificates.k8s.io", "v1", "", "CertificateSigningRequest"),
	group("coordination.k8s.io", "v1", "Lease", ""),
	group("discovery.k8s.io", "v1", "EndpointSlice", ""),
	group("events.k8s.io", "v1", "Event", ""),
	group("flowcontrol.apiserver.k8s.io", "v1", "", "FlowSchema PriorityLevelConfiguration"),
	group("networking.k8s.io", "v1", "Ingress NetworkPolicy", "IPAddress IngressClass ServiceCIDR"),
	group("node.k8s.io", "v1", "", "RuntimeClass"),
	group("policy", "v1", "PodDisruptionBudget", ""),
	group("rbac.authorization.k8s.io", "v1", "Role RoleBinding", "ClusterRole ClusterRoleBinding"),
	group("resource.k8s.io", "v1", "ResourceClaim ResourceClaimTemplate", "DeviceClass ResourceSlice"),
	group("scheduling.k8s.io", "v1", "", "PriorityClass"),
	group("storage.k8s.io", "v1", "CSIStorageCapacity", "CSIDriver CSINode StorageClass VolumeAttachment VolumeAttributesClass"),
)

func group(name, version, namespaced, clusterScoped string) []Kind {
	var kinds []Kind
	for kind := range strings.FieldsSeq(namespaced) {
		kinds = append(kinds, Kind{name, version, kind, Plural(kind), true})
	}
	for kind := range strings.FieldsSeq(clusterScoped) {
		kinds = append(kinds, Kind{name, version, kind, Plural(kind), false})
	}
	return kinds
}
