package rbac

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/kube/kinds"
)

// Sets of verbs. Server-side apply needs create and patch, and never update.
const (
	reading  = "get list"
	watching = "get list watch"
	managing = "get list create patch delete"
)

func allow(verbs string, resources ...schema.GroupResource) []rbacv1.PolicyRule {
	rules := make([]rbacv1.PolicyRule, len(resources))
	for i, resource := range resources {
		rules[i] = rbacv1.PolicyRule{APIGroups: []string{resource.Group}, Resources: []string{resource.Resource}, Verbs: strings.Fields(verbs)}
	}
	return rules
}

// resources reads names as kubectl writes them, such as "pods replicasets.apps".
func resources(names string) []schema.GroupResource {
	var all []schema.GroupResource
	for name := range strings.FieldsSeq(names) {
		all = append(all, schema.ParseGroupResource(name))
	}
	return all
}

func namesOf(resources []schema.GroupResource) []string {
	names := make([]string, len(resources))
	for i, resource := range resources {
		names[i] = resource.String()
	}
	return names
}

// resourceOf names a kind's resource with no cluster to ask, so a custom kind's is the conventional one.
func resourceOf(kind schema.GroupKind) schema.GroupResource {
	return schema.GroupResource{Group: kind.Group, Resource: kinds.Plural(kind.Kind)}
}

// readOnly reduces rules to the verbs that change nothing.
func readOnly(rules []rbacv1.PolicyRule) []rbacv1.PolicyRule {
	var kept []rbacv1.PolicyRule
	for _, rule := range rules {
		granted := rule.Verbs
		rule.Verbs = slices.DeleteFunc(strings.Fields(reading), func(verb string) bool {
			return !slices.Contains(granted, verb) && !slices.Contains(granted, rbacv1.VerbAll)
		})
		if len(rule.Verbs) > 0 {
			kept = append(kept, rule)
		}
	}
	return kept
}

// compact says the same in one rule for each group and set of verbs, in a stable order.
func compact(rules []rbacv1.PolicyRule) []rbacv1.PolicyRule {
	var named []rbacv1.PolicyRule
	verbs := map[schema.GroupResource][]string{}
	for _, rule := range rules {
		if len(rule.ResourceNames)+len(rule.NonResourceURLs) > 0 {
			named = append(named, rule)
			continue
		}
		for _, group := range rule.APIGroups {
			for _, resource := range rule.Resources {
				key := schema.GroupResource{Group: group, Resource: resource}
				verbs[key] = sortedSet(append(verbs[key], rule.Verbs...))
			}
		}
	}

	byGroupThenVerbs := func(a, b schema.GroupResource) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), slices.Compare(verbs[a], verbs[b]), cmp.Compare(a.Resource, b.Resource))
	}
	var compacted []rbacv1.PolicyRule
	for _, key := range slices.SortedFunc(maps.Keys(verbs), byGroupThenVerbs) {
		last := len(compacted) - 1
		if last >= 0 && compacted[last].APIGroups[0] == key.Group && slices.Equal(compacted[last].Verbs, verbs[key]) {
			compacted[last].Resources = append(compacted[last].Resources, key.Resource)
			continue
		}
		compacted = append(compacted, rbacv1.PolicyRule{APIGroups: []string{key.Group}, Resources: []string{key.Resource}, Verbs: verbs[key]})
	}
	return append(compacted, named...)
}

func sortedSet(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }
