package rbac

import (
	rbacv1 "k8s.io/api/rbac/v1"

	"postern.dev/postern/functions/monitor"
	"postern.dev/postern/internal/naming"
)

// OnReplicas is a right to the ConfigMap through which the console finds admission's replicas. It holds in the system namespace.
func OnReplicas(module naming.Module, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{
		APIGroups: []string{""}, Resources: []string{"configmaps"}, ResourceNames: []string{monitor.DirectoryName(module)}, Verbs: verbs,
	}
}
