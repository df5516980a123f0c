package plan

import (
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"postern.dev/postern/internal/kube/object"
)

// DefaultGrantable is what an environment's Roles may grant unless the options
// say otherwise: enough to find peers, wait for a Job and elect a leader.
func DefaultGrantable() []rbacv1.PolicyRule {
	rule := func(group, resources, verbs string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: strings.Fields(resources), Verbs: strings.Fields(verbs)}
	}
	const read, write = "get list watch", "get list watch create update patch delete"
	return []rbacv1.PolicyRule{
		rule("", "endpoints persistentvolumeclaims pods services", read),
		rule("", "configmaps", write),
		rule("", "events", read+" create patch"),
		rule("apps", "daemonsets deployments replicasets statefulsets", read),
		rule("batch", "cronjobs jobs", read),
		rule("coordination.k8s.io", "leases", write),
		rule("discovery.k8s.io", "endpointslices", read),
	}
}

// confineRBAC keeps the Roles and bindings that authors wrote from granting more than the options allow.
func (e environment) confineRBAC(it *item, grantable []rbacv1.PolicyRule) {
	switch {
	case it.trusted:
	case it.is(rbacGroup, "Role", "ClusterRole"):
		dropAggregation(it)
		narrowRole(it, grantable)
	case it.is(rbacGroup, "RoleBinding", "ClusterRoleBinding"):
		e.confineBinding(it)
	}
}

func dropAggregation(it *item) {
	const why = "aggregation reaches outside the environment"
	it.remove(it.Content, "", "aggregationRule", why)
	labels := object.Map(it.metadata(), "labels")
	for _, key := range sortedKeys(labels) {
		if strings.HasPrefix(key, rbacGroup+"/aggregate-to-") {
			it.remove(labels, "metadata.labels", key, why)
		}
	}
}

func narrowRole(it *item, grantable []rbacv1.PolicyRule) {
	if grantable == nil {
		grantable = DefaultGrantable()
	}

	kept := []any{}
	for i, written := range object.Maps(it.Content, "rules") {
		field := fmt.Sprintf("rules[%d]", i)
		var rule rbacv1.PolicyRule
		if err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(written, &rule, true); err != nil {
			it.invalid(field, "%v", err)
			continue
		}

		narrowed := narrow(rule, grantable)
		switch {
		case len(narrowed) == 0:
			it.lost(field, "removed: the blueprint lets Postern grant none of it")
		case len(rule.NonResourceURLs) == 0 && covers(narrowed, rule):
			kept = append(kept, written)
		default:
			it.lost(field, "narrowed to what the blueprint lets Postern grant")
			for _, part := range narrowed {
				written, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(&part) // Lists of strings always convert.
				kept = append(kept, written)
			}
		}
	}
	if len(object.List(it.Content, "rules")) > 0 {
		it.Content["rules"] = kept
	}
}

// narrow returns what a rule has in common with each grantable rule.
func narrow(rule rbacv1.PolicyRule, grantable []rbacv1.PolicyRule) []rbacv1.PolicyRule {
	var narrowed []rbacv1.PolicyRule
	for _, grant := range grantable {
		part := rbacv1.PolicyRule{
			APIGroups:     common(rule.APIGroups, grant.APIGroups),
			Resources:     common(rule.Resources, grant.Resources),
			Verbs:         common(rule.Verbs, grant.Verbs),
			ResourceNames: slices.Concat(rule.ResourceNames, grant.ResourceNames),
		}
		// No names means every name, and "*" is only a name.
		if len(rule.ResourceNames) > 0 && len(grant.ResourceNames) > 0 {
			part.ResourceNames = both(rule.ResourceNames, grant.ResourceNames)
			if len(part.ResourceNames) == 0 {
				continue
			}
		}
		if len(part.APIGroups) > 0 && len(part.Resources) > 0 && len(part.Verbs) > 0 {
			narrowed = append(narrowed, part)
		}
	}
	return narrowed
}

func common(asked, granted []string) []string {
	switch {
	case slices.Contains(granted, rbacv1.ResourceAll):
		return asked
	case slices.Contains(asked, rbacv1.ResourceAll):
		return granted
	}
	return both(asked, granted)
}

func both(asked, granted []string) []string {
	return slices.DeleteFunc(slices.Clone(granted), func(entry string) bool { return !slices.Contains(asked, entry) })
}

// covers reports whether narrowing a rule into parts lost nothing.
func covers(parts []rbacv1.PolicyRule, rule rbacv1.PolicyRule) bool {
	// A vast rule is not worth the search: its parts say the same.
	const worthSearching = 1000
	if len(rule.APIGroups)*len(rule.Resources)*len(rule.Verbs) > worthSearching {
		return false
	}
	for _, group := range rule.APIGroups {
		for _, resource := range rule.Resources {
			for _, verb := range rule.Verbs {
				if !slices.ContainsFunc(parts, func(part rbacv1.PolicyRule) bool {
					return slices.Contains(part.APIGroups, group) && slices.Contains(part.Resources, resource) &&
						slices.Contains(part.Verbs, verb) && slices.Equal(part.ResourceNames, rule.ResourceNames)
				}) {
					return false
				}
			}
		}
	}
	return true
}

func (e environment) confineBinding(it *item) {
	kind, name := object.String(it.Content, "roleRef", "kind"), object.String(it.Content, "roleRef", "name")
	if role := find(e.items, rbacGroup, kind, name); role == nil {
		it.refuse("roleRef", "%s %q is not one of this environment's Roles%s", kind, name, offerDrop(it))
	} else if !role.namespaced {
		// The cluster may have a role of that name already, which the binding must never reach.
		it.dependsOn = append(it.dependsOn, role)
	}
	for i, subject := range object.Maps(it.Content, "subjects") {
		field := fmt.Sprintf("subjects[%d]", i)
		kind, name, namespace := object.String(subject, "kind"), object.String(subject, "name"), object.String(subject, "namespace")
		if kind != rbacv1.ServiceAccountKind || !e.sources[namespace] && find(e.items, "", kind, name) == nil {
			it.refuse(field, "%s %q is not one of this environment's service accounts", kind, strings.TrimPrefix(namespace+"/"+name, "/"))
			continue
		}
		it.replace(subject, field, "namespace", e.namespace)
	}
}
