package rbac

import (
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/admission/audit"
	"postern.dev/postern/internal/admission/webhook"
	"postern.dev/postern/internal/config"
	"postern.dev/postern/internal/operator"
	"postern.dev/postern/policies"
)

const workloads = "daemonsets.apps deployments.apps replicasets.apps statefulsets.apps cronjobs.batch jobs.batch replicationcontrollers"

// Auditor gives the rights of the component that audits. The bindings are those of a scan.
// If the policies can change with no new install, nobody knows what it will have to list, so it may list everything.
func Auditor(settings *config.Config, bindings []admission.Binding, capabilities *operator.Module, policiesChange bool) operator.Rights {
	rights := operator.Rights{}
	for namespace, rules := range Admission(bindings, capabilities) {
		rights.Add(namespace, readOnly(rules)...)
	}
	if policiesChange || slices.ContainsFunc(bindings, func(binding admission.Binding) bool { return binding.Authorizes }) {
		rights.Add(clusterWide, allow("create", resources("subjectaccessreviews.authorization.k8s.io")...)...)
	}
	if policiesChange {
		rights.Add(clusterWide, allow("list", schema.GroupResource{Group: rbacv1.APIGroupAll, Resource: rbacv1.ResourceAll})...)
	} else {
		rights.Add(clusterWide, allow("list", judgedResources(bindings)...)...)
	}

	// RBAC cannot limit a create by name.
	system := settings.Name.SystemNamespace()
	rights.Add(system, allow("create", resources("configmaps")...)...)
	rights.Add(system, rbacv1.PolicyRule{
		APIGroups: []string{""}, Resources: []string{"configmaps"},
		ResourceNames: []string{audit.ConfigMapName}, Verbs: []string{"get", "update"},
	})
	if settings.Shadow {
		return rights
	}

	verbs := "list delete" // to remove the reports of earlier audits
	if settings.Audit.Reports {
		verbs = "list create patch delete"
	}
	rights.Add(clusterWide, allow(verbs, resources("policyreports.wgpolicyk8s.io clusterpolicyreports.wgpolicyk8s.io")...)...)
	if settings.ReadsCluster() {
		rights.Add(clusterWide, allow("get", constraints)...)
		rights.Add(clusterWide, allow("patch", schema.GroupResource{Group: constraints.Group, Resource: "*/status"})...)
	}
	return rights
}

// judgedResources are those whose creation some validator judges, and with Pods the workloads that make them.
func judgedResources(bindings []admission.Binding) []schema.GroupResource {
	var judged []schema.GroupResource
	for _, rule := range webhook.For(bindings, policies.Validate).Rules {
		if !slices.Contains(rule.Operations, admissionv1.Create) && !slices.Contains(rule.Operations, admissionv1.OperationAll) {
			continue
		}
		for _, name := range rule.Resources {
			resource, subresource, _ := strings.Cut(name, "/")
			if subresource != "" && subresource != rbacv1.ResourceAll {
				continue
			}
			for _, group := range rule.APIGroups {
				judged = append(judged, schema.GroupResource{Group: group, Resource: resource})
			}
		}
	}

	coversPods := func(r schema.GroupResource) bool {
		return (r.Group == "" || r.Group == rbacv1.APIGroupAll) && (r.Resource == "pods" || r.Resource == rbacv1.ResourceAll)
	}
	if slices.ContainsFunc(judged, coversPods) {
		judged = append(judged, resources(workloads)...)
	}
	return judged
}
