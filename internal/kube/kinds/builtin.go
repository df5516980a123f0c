package kinds

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// builtin holds the kinds that an apiserver stores with its default settings. A kind's preferred version comes first.
var builtin = slices.Concat(
	namespaced("", "v1", "ConfigMap Endpoints Event LimitRange PersistentVolumeClaim Pod PodTemplate ReplicationController"),
	namespaced("", "v1", "ResourceQuota Secret Service ServiceAccount"),
	clusterScoped("", "v1", "Namespace Node PersistentVolume"),
	clusterScoped("admissionregistration.k8s.io", "v1", "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding"),
	clusterScoped("admissionregistration.k8s.io", "v1", "ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding"),
	clusterScoped("admissionregistration.k8s.io", "v1", "MutatingWebhookConfiguration ValidatingWebhookConfiguration"),
	clusterScoped("apiextensions.k8s.io", "v1", "CustomResourceDefinition"),
	clusterScoped("apiregistration.k8s.io", "v1", "APIService"),
	namespaced("apps", "v1", "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet"),
	namespaced("autoscaling", "v2", "HorizontalPodAutoscaler"),
	namespaced("autoscaling", "v1", "HorizontalPodAutoscaler"),
	namespaced("batch", "v1", "CronJob Job"),
	clusterScoped("certificates.k8s.io", "v1", "CertificateSigningRequest"),
	namespaced("coordination.k8s.io", "v1", "Lease"),
	namespaced("discovery.k8s.io", "v1", "EndpointSlice"),
	namespaced("events.k8s.io", "v1", "Event"),
	clusterScoped("flowcontrol.apiserver.k8s.io", "v1", "FlowSchema PriorityLevelConfiguration"),
	namespaced("networking.k8s.io", "v1", "Ingress NetworkPolicy"),
	clusterScoped("networking.k8s.io", "v1", "IPAddress IngressClass ServiceCIDR"),
	clusterScoped("node.k8s.io", "v1", "RuntimeClass"),
	namespaced("policy", "v1", "PodDisruptionBudget"),
	namespaced("rbac.authorization.k8s.io", "v1", "Role RoleBinding"),
	clusterScoped("rbac.authorization.k8s.io", "v1", "ClusterRole ClusterRoleBinding"),
	namespaced("resource.k8s.io", "v1", "ResourceClaim ResourceClaimTemplate"),
	clusterScoped("resource.k8s.io", "v1", "DeviceClass ResourceSlice"),
	clusterScoped("scheduling.k8s.io", "v1", "PriorityClass"),
	namespaced("storage.k8s.io", "v1", "CSIStorageCapacity"),
	clusterScoped("storage.k8s.io", "v1", "CSIDriver CSINode StorageClass VolumeAttachment VolumeAttributesClass"),
)

func clusterScoped(group, version, names string) []Kind {
	var kinds []Kind
	for name := range strings.FieldsSeq(names) {
		kinds = append(kinds, Kind{Group: group, Version: version, Kind: name, Plural: Plural(name)})
	}
	return kinds
}

func namespaced(group, version, names string) []Kind {
	kinds := clusterScoped(group, version, names)
	for i := range kinds {
		kinds[i].Namespaced = true
	}
	return kinds
}

// A Subresource is where a kind that is never stored, such as Scale, reaches admission. "*" stands for any group or parent.
type Subresource struct{ Group, Parent, Name string }

var subresources = map[string]Subresource{
	"Scale":                 {"*", "*", "scale"},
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

// SubresourceOf finds the subresource that carries a kind.
func SubresourceOf(kind string) (Subresource, bool) {
	subresource, ok := subresources[kind]
	return subresource, ok
}

// SubresourceKinds lists the kinds that [SubresourceOf] knows, by name.
func SubresourceKinds() []schema.GroupKind {
	groups := map[string]string{"Scale": "autoscaling", "Eviction": "policy", "TokenRequest": "authentication.k8s.io"}
	var all []schema.GroupKind
	for _, kind := range slices.Sorted(maps.Keys(subresources)) {
		all = append(all, schema.GroupKind{Group: groups[kind], Kind: kind})
	}
	return all
}
