package admission

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	registration "k8s.io/api/admissionregistration/v1"

	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/policies"
)

// A Webhook is what one phase's bindings ask of the apiserver. With no rules, none is needed.
type Webhook struct {
	Rules []registration.RuleWithOperations
	// FailurePolicy is Fail if any binding rejects on its own error. Shadow mode wants Ignore instead.
	FailurePolicy registration.FailurePolicyType
	SideEffects   registration.SideEffectClass
}

// Plurals finds the resource name of a kind that is not built in. It may be nil.
type Plurals func(group, kind string) (plural string, known bool)

// WebhookFor derives the smallest rules that bring every binding its requests. A kind whose plural
// is not known gets its whole group, since a wrong guess would let it in unjudged.
func WebhookFor(bindings []Binding, phase Phase, plurals Plurals) Webhook {
	webhook := Webhook{FailurePolicy: registration.Ignore, SideEffects: registration.SideEffectClassNone}
	var all []target
	for _, binding := range bindings {
		if binding.Phase != phase {
			continue
		}
		if cmp.Or(binding.OnError, policies.Reject) == policies.Reject {
			webhook.FailurePolicy = registration.Fail
		}
		if binding.SideEffects {
			webhook.SideEffects = registration.SideEffectClassNoneOnDryRun
		}
		for _, rule := range withDefaults(binding.Rules) {
			all = appendNew(all, targets(rule, plurals))
		}
	}
	// The apiserver refuses a rule that has both a wildcard and what it covers.
	needed := slices.DeleteFunc(slices.Clone(all), func(t target) bool {
		return slices.ContainsFunc(all, func(other target) bool { return other != t && other.covers(t) })
	})
	webhook.Rules = groupTargets(needed)
	return webhook
}

// A target is one operation on one resource. All but the operation may be wildcards.
type target struct{ group, version, resource, subresource, operation string }

func (t target) covers(other target) bool {
	covers := func(a, b string) bool { return a == b || a == match.Any }
	return t.operation == other.operation && covers(t.group, other.group) && covers(t.version, other.version) &&
		covers(t.resource, other.resource) && covers(t.subresource, other.subresource)
}

func orAny(list []string) []string {
	if len(list) == 0 || slices.Contains(list, match.Any) {
		return []string{match.Any}
	}
	return list
}

func targets(rule match.Rule, plurals Plurals) []target {
	operations := rule.Operations
	if slices.Contains(operations, match.Any) {
		operations = []string{match.Create, match.Update, match.Delete, match.Connect}
	}
	var all []target
	for _, t := range resourcesOf(rule, plurals) {
		for _, t.version = range orAny(rule.Versions) {
			for _, t.operation = range operations {
				if t, ok := t.narrowed(); ok {
					all = append(all, t)
				}
			}
		}
	}
	return all
}

// narrowed confines the subresources that every rule has by default to the only place where they exist.
func (t target) narrowed() (target, bool) {
	if t.subresource != "ephemeralcontainers" && t.subresource != "resize" {
		return t, true
	}
	pods := target{"", t.version, "pods", t.subresource, match.Update}
	return pods, t.covers(pods)
}

func resourcesOf(rule match.Rule, plurals Plurals) []target {
	var all []target
	for _, group := range orAny(rule.Groups) {
		for _, kind := range orAny(rule.Kinds) {
			if sub, ok := match.SubresourceOf(kind); ok {
				all = append(all, target{group: sub.Group, resource: sub.Parent, subresource: sub.Name})
				continue
			}
			for _, resource := range pluralsOf(rule, group, kind, plurals) {
				for _, subresource := range rule.Subresources {
					all = append(all, target{group: group, resource: resource, subresource: subresource})
				}
			}
		}
	}
	return all
}

func pluralsOf(rule match.Rule, group, kind string, plurals Plurals) []string {
	if len(rule.Resources) > 0 || kind == match.Any {
		return orAny(rule.Resources)
	}
	if known, ok := match.BuiltinKind(group, kind); ok {
		return []string{known.Plural}
	}
	if plurals != nil && group != match.Any {
		if plural, ok := plurals(group, kind); ok {
			return []string{plural}
		}
	}
	builtin := len(match.BuiltinKinds(kind)) > 0
	switch {
	case match.IsBuiltinGroup(group) && (builtin || slices.ContainsFunc(rule.Groups, func(g string) bool { return !match.IsBuiltinGroup(g) })):
		return nil // the kind belongs to another of the rule's groups
	case builtin:
		return []string{match.Plural(kind)}
	}
	return []string{match.Any}
}

// groupTargets makes one rule of the resources that share a group, a version and their operations.
func groupTargets(targets []target) []registration.RuleWithOperations {
	type place struct{ group, version, path string }
	operations := map[place][]string{}
	for _, t := range targets {
		at := place{t.group, t.version, strings.TrimSuffix(t.resource+"/"+t.subresource, "/")}
		operations[at] = append(operations[at], t.operation)
	}
	rules := map[string]registration.RuleWithOperations{}
	for at, names := range operations {
		slices.Sort(names)
		key := strings.Join(append([]string{at.group, at.version}, names...), " ")
		rule, exists := rules[key]
		if !exists {
			rule.Rule = registration.Rule{APIGroups: []string{at.group}, APIVersions: []string{at.version}, Scope: new(registration.AllScopes)}
			for _, name := range names {
				rule.Operations = append(rule.Operations, registration.OperationType(name))
			}
		}
		rule.Resources = append(rule.Resources, at.path)
		slices.Sort(rule.Resources)
		rules[key] = rule
	}
	var sorted []registration.RuleWithOperations
	for _, key := range slices.Sorted(maps.Keys(rules)) {
		sorted = append(sorted, rules[key])
	}
	return sorted
}

// Reads gathers what the bindings read from the cluster, for watches and RBAC.
func Reads(bindings []Binding) []policies.Need {
	var needs []policies.Need
	for _, binding := range bindings {
		needs = policies.MergeNeeds(needs, binding.Inventory)
		if binding.ReadsNamespaces {
			needs = policies.MergeNeeds(needs, []policies.Need{{namespaceKind}})
		}
	}
	return needs
}
