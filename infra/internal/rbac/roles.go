// Package rbac derives what each component of an install may do in the cluster, from the policies, capabilities and blueprints.
// Start at [Admission] and [Provisioner]. [Roles] turns their rights into objects.
package rbac

import (
	"maps"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/operator"
)

// clusterWide is the key of rights that hold in every namespace.
const clusterWide = ""

// A Role is a Role or a ClusterRole, as the chart's templates read it.
type Role struct {
	Kind      string              `json:"kind"`
	Name      string              `json:"name"`
	Namespace string              `json:"namespace"`
	Rules     []rbacv1.PolicyRule `json:"rules"`
}

// Roles gives a ClusterRole, and a Role for each namespace that has rights of its own.
// The ClusterRole is there even if it is empty, because the chart adds the user's rules to it.
func Roles(name string, rights operator.Rights) []Role {
	roles := []Role{{Kind: "ClusterRole", Name: name, Rules: compact(rights[clusterWide])}}
	for _, namespace := range slices.Sorted(maps.Keys(rights)) {
		if namespace != clusterWide && len(rights[namespace]) > 0 {
			roles = append(roles, Role{Kind: "Role", Name: name, Namespace: namespace, Rules: compact(rights[namespace])})
		}
	}
	return roles
}

// Admission gives the rights of the component that answers the webhooks.
func Admission(bindings []admission.Binding, capabilities *operator.Module) operator.Rights {
	rights := capabilities.AdmissionRights()
	rights.Add(clusterWide, allow(watching, inventoryResources(bindings)...)...)
	for _, binding := range bindings {
		rights.Add(clusterWide, allow("get", binding.Parents...)...)
	}
	// Any policy that is loaded later may select by a namespace's labels.
	rights.Add(clusterWide, allow(watching, resources("namespaces")...)...)
	if slices.ContainsFunc(bindings, func(binding admission.Binding) bool { return binding.Authorizes }) {
		rights.Add(clusterWide, rbacv1.PolicyRule{
			APIGroups: []string{"authorization.k8s.io"}, Resources: []string{"subjectaccessreviews"}, Verbs: []string{"create"},
		})
	}
	return rights
}

// inventoryResources lists what the policies read from the cluster.
func inventoryResources(bindings []admission.Binding) []schema.GroupResource {
	var read []schema.GroupResource
	for _, need := range admission.Reads(bindings) {
		for _, kind := range need {
			read = append(read, resourceOf(kind.GroupKind()))
		}
	}
	return read
}
