package operator

import (
	"reflect"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"

	"postern.dev/postern/internal/operator/binding"
	"postern.dev/postern/kubeclient"
)

// Rights are RBAC rules by namespace. Those under "" hold in the whole cluster.
type Rights map[string][]rbacv1.PolicyRule

// Add adds the rules that a namespace does not have yet.
func (r Rights) Add(namespace string, rules ...rbacv1.PolicyRule) {
	for _, rule := range rules {
		if !slices.ContainsFunc(r[namespace], func(other rbacv1.PolicyRule) bool { return reflect.DeepEqual(rule, other) }) {
			r[namespace] = append(r[namespace], rule)
		}
	}
}

func rule(resource kubeclient.Resource, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{resource.Group}, Resources: []string{resource.Plural}, Verbs: verbs}
}

// AdmissionRights is what the capabilities need in a process that answers
// reviews. The store's namespace must exist, as there is no right to make it.
func (m *Module) AdmissionRights() Rights {
	rights := Rights{}
	for _, c := range m.capabilities {
		rights.Add(m.name.StoreNamespace(), rule(kubeclient.ConfigMaps, "get", "list", "watch", "create", "update", "delete"))
		for _, declared := range c.declared.Mirrors {
			for _, namespace := range c.mirrors[declared].ListIn() {
				rights.Add(namespace, rule(declared.Resource, "get", "list", "watch"))
			}
		}
	}
	for _, c := range m.capabilities {
		admits := slices.ContainsFunc(c.bindings, func(b binding.Binding) bool { return b.Action.Admits() })
		if admits || len(c.declared.ReadyHooks) > 0 || len(c.declared.Subscriptions) > 0 {
			rights.Add("", c.declared.Rules...)
		}
	}
	return rights
}

// WatcherRights is what the capabilities need in a process that holds the
// watches, or that ticks in their place. It includes [Module.AdmissionRights].
func (m *Module) WatcherRights() Rights {
	rights := m.AdmissionRights()
	if !m.NeedsWatcher() {
		return rights
	}
	ownLease := rule(kubeclient.Leases, "get", "update")
	ownLease.ResourceNames = []string{leaseName}
	rights.Add(m.name.StoreNamespace(), rule(kubeclient.Leases, "create"), ownLease)
	rights.Add("", rule(kubeclient.Resource{Group: "events.k8s.io", Plural: "events"}, "create"))
	for _, c := range m.capabilities {
		rights.Add("", c.declared.Rules...)
		for _, b := range c.bindings {
			for _, namespace := range b.Source.ListIn() {
				rights.Add(namespace, watcherRules(b)...)
			}
		}
	}
	return rights
}

func watcherRules(b binding.Binding) []rbacv1.PolicyRule {
	if b.Action.Admits() {
		return nil
	}
	rules := []rbacv1.PolicyRule{rule(b.Source.Resource, "get", "list", "watch")}
	if b.Action == binding.Finalize {
		rules = append(rules, rule(b.Source.Resource, "patch"))
	}
	if b.Action != binding.Watch {
		rules = append(rules, rule(kubeclient.Resource{Group: b.Source.Resource.Group, Plural: b.Source.Resource.Plural + "/status"}, "patch"))
	}
	for _, owned := range b.Owns {
		rules = append(rules, rule(owned, "get", "list", "watch", "create", "patch"))
	}
	return rules
}
