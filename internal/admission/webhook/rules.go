// Package webhook connects the apiserver to admission, through a mutating and a validating webhook configuration.
//
// Start at [For], which derives a webhook's rules from the bindings. A [Registration] edits an install's configurations,
// and a [Follower] uses it to keep their rules in step with the policies. [External] registers a gateway that runs
// outside the cluster. A [Probe] tells when the apiserver has begun to use a configuration.
package webhook

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/kube/kinds"
	"postern.dev/postern/policies"
)

// Settings are what one phase's bindings ask of their webhook. With no rules, no webhook is needed.
type Settings struct {
	// FailurePolicy is Fail if any binding rejects on its own error. Shadow mode wants Ignore instead.
	FailurePolicy admissionv1.FailurePolicyType    `json:"failurePolicy"`
	SideEffects   admissionv1.SideEffectClass      `json:"sideEffects"`
	Rules         []admissionv1.RuleWithOperations `json:"rules"`
}

// For derives the smallest rules that bring every binding of a phase its requests.
func For(bindings []admission.Binding, phase policies.Phase) Settings {
	settings := Settings{FailurePolicy: admissionv1.Ignore, SideEffects: admissionv1.SideEffectClassNone}
	targets := sets.New[target]()
	for _, binding := range bindings {
		if binding.Phase != phase {
			continue
		}
		if cmp.Or(binding.OnError, policies.Reject) == policies.Reject {
			settings.FailurePolicy = admissionv1.Fail
		}
		if binding.SideEffects {
			settings.SideEffects = admissionv1.SideEffectClassNoneOnDryRun
		}
		if len(binding.Rules) == 0 {
			targets.Insert(matchTargets(match.Rule{}.WithDefaults())...)
		}
		for _, rule := range binding.Rules {
			targets.Insert(matchTargets(rule.WithDefaults())...)
		}
	}
	settings.Rules = groupTargets(broadest(targets.UnsortedList()))
	return settings
}

// A target is one operation on one resource. Any of its parts may be the wildcard.
type target struct{ group, version, resource, subresource, operation, scope string }

func (t target) covers(other target) bool {
	covers := func(a, b string) bool { return a == b || a == match.Any }
	return covers(t.group, other.group) && covers(t.version, other.version) && covers(t.resource, other.resource) &&
		covers(t.subresource, other.subresource) && covers(t.operation, other.operation) && covers(t.scope, other.scope)
}

// broadest drops each target that another covers, because the apiserver refuses a rule with both a wildcard and what it covers.
func broadest(targets []target) []target {
	return slices.DeleteFunc(slices.Clone(targets), func(t target) bool {
		return slices.ContainsFunc(targets, func(other target) bool { return other != t && other.covers(t) })
	})
}

// matchTargets lists all that a binding's rule matches.
func matchTargets(rule match.Rule) []target {
	operations := rule.Operations
	if slices.Contains(operations, match.Any) {
		operations = []string{match.Create, match.Update, match.Delete, match.Connect}
	}

	var all []target
	for _, t := range resourcesOf(rule) {
		for _, t.version = range orAny(rule.Versions) {
			for _, t.operation = range operations {
				if t, exists := t.narrowed(); exists {
					all = append(all, t)
				}
			}
		}
	}
	return all
}

// narrowed confines the two subresources that every rule has by default to updates of pods, where alone they exist.
func (t target) narrowed() (target, bool) {
	if t.subresource != "ephemeralcontainers" && t.subresource != "resize" {
		return t, true
	}
	pods := target{version: t.version, resource: "pods", subresource: t.subresource, operation: match.Update}
	return pods, t.covers(pods)
}

func resourcesOf(rule match.Rule) []target {
	var all []target
	for _, group := range orAny(rule.Groups) {
		for _, kind := range orAny(rule.Kinds) {
			if sub, ok := kinds.SubresourceOf(kind); ok {
				all = append(all, target{group: sub.Group, resource: sub.Parent, subresource: sub.Name})
				continue
			}
			for _, resource := range pluralsOf(rule, group, kind) {
				for _, subresource := range rule.Subresources {
					all = append(all, target{group: group, resource: resource, subresource: subresource})
				}
			}
		}
	}
	return all
}

// pluralsOf names the resources of a kind. One whose plural is not known gets its whole group,
// since a wrong guess would let it in unchecked.
func pluralsOf(rule match.Rule, group, kind string) []string {
	if len(rule.Resources) > 0 || kind == match.Any {
		return orAny(rule.Resources)
	}
	if known, ok := kinds.Find(group, kind); ok {
		return []string{known.Plural}
	}

	isBuiltin := len(kinds.Named(kind)) > 0
	hasCustomGroup := slices.ContainsFunc(rule.Groups, func(g string) bool { return !kinds.IsBuiltinGroup(g) })
	switch {
	case kinds.IsBuiltinGroup(group) && (isBuiltin || hasCustomGroup):
		return nil // the kind belongs to another of the rule's groups
	case isBuiltin:
		return []string{kinds.Plural(kind)}
	}
	return []string{match.Any}
}

func orAny(list []string) []string {
	if len(list) == 0 || slices.Contains(list, match.Any) {
		return []string{match.Any}
	}
	return list
}

// groupTargets makes one rule of the resources that share a group, a version and their operations.
func groupTargets(targets []target) []admissionv1.RuleWithOperations {
	type resource struct{ group, version, path string }
	operations := map[resource][]string{}
	for _, t := range targets {
		key := resource{t.group, t.version, strings.TrimSuffix(t.resource+"/"+t.subresource, "/")}
		operations[key] = append(operations[key], t.operation)
	}

	rules := map[string]admissionv1.RuleWithOperations{}
	for r, names := range operations {
		slices.Sort(names)
		key := strings.Join(append([]string{r.group, r.version}, names...), " ")
		rule, exists := rules[key]
		if !exists {
			rule.Rule = admissionv1.Rule{APIGroups: []string{r.group}, APIVersions: []string{r.version}, Scope: new(admissionv1.AllScopes)}
			for _, name := range names {
				rule.Operations = append(rule.Operations, admissionv1.OperationType(name))
			}
		}
		rule.Resources = append(rule.Resources, r.path)
		slices.Sort(rule.Resources)
		rules[key] = rule
	}

	var sorted []admissionv1.RuleWithOperations
	for _, key := range slices.Sorted(maps.Keys(rules)) {
		sorted = append(sorted, rules[key])
	}
	return sorted
}
