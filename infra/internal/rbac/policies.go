package rbac

import (
	"maps"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/config"
	"postern.dev/postern/internal/operator"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/policies/stored"
)

var (
	definitions = resourceOf(kubeclient.CustomResourceDefinitions.GroupVersionKind().GroupKind())
	constraints = schema.GroupResource{Group: stored.ConstraintsGroup, Resource: rbacv1.ResourceAll}
)

// ReadingPolicies adds what it takes to load the source cluster://, if that is named.
func ReadingPolicies(rights operator.Rights, settings *config.Config) operator.Rights {
	if !settings.ReadsCluster() {
		return rights
	}
	rights.Add(clusterWide, allow(watching, definitions, constraints)...)
	for _, kind := range slices.Concat(stored.Kinds, stored.AdmissionPolicyKinds) {
		rights.Add(clusterWide, allow(watching, schema.GroupResource{Group: kind.Group, Resource: kind.Plural})...)
	}
	rights.Add(clusterWide, rbacv1.PolicyRule{
		APIGroups: []string{"admissionregistration.k8s.io"}, Resources: []string{"validatingwebhookconfigurations"},
		ResourceNames: slices.Sorted(maps.Values(stored.Webhooks)), Verbs: []string{"get"},
	})
	rights.Add(settings.Name.SystemNamespace(), onLastGood(settings, "get"))
	for _, namespace := range settings.PolicyLoading.Namespaces {
		rights.Add(namespace, allow(watching, resources("configmaps")...)...)
	}
	return rights
}

// ReportingOnPolicies adds what it takes to define those policies' kinds and write their status. In shadow mode that is nothing.
func ReportingOnPolicies(rights operator.Rights, settings *config.Config) operator.Rights {
	if !settings.ReadsCluster() || settings.Shadow {
		return rights
	}
	rights.Add(clusterWide, allow("create patch", definitions)...)
	rights.Add(clusterWide, allow("patch", schema.GroupResource{Group: constraints.Group, Resource: "*/status"})...)
	for _, kind := range stored.Kinds {
		rights.Add(clusterWide, allow("patch", schema.GroupResource{Group: kind.Group, Resource: kind.Plural + "/status"})...)
	}
	rights.Add(settings.Name.SystemNamespace(), onLastGood(settings, "create", "patch"))
	for _, namespace := range settings.PolicyLoading.Namespaces {
		rights.Add(namespace, allow("patch", resources("configmaps")...)...)
	}
	return rights
}

func onLastGood(settings *config.Config, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{
		APIGroups: []string{""}, Resources: []string{"configmaps"}, ResourceNames: []string{stored.LastGoodName(settings.Name)}, Verbs: verbs,
	}
}
