package infra

import (
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/admission/match"
	"postern.dev/postern/internal/admission/webhook"
	"postern.dev/postern/internal/naming"
)

// A webhookSpec is the derived part of one configuration.
type webhookSpec struct {
	Kind            string                           `json:"kind"`
	Name            string                           `json:"name"`
	Function        admission.Phase                  `json:"function"`
	FailurePolicy   admissionv1.FailurePolicyType    `json:"failurePolicy"`
	SideEffects     admissionv1.SideEffectClass      `json:"sideEffects"`
	Rules           []admissionv1.RuleWithOperations `json:"rules"`
	MatchConditions []admissionv1.MatchCondition     `json:"matchConditions"`
}

func (d *Design) deriveWebhooks() {
	selector, conditions := Exemptions(d.derived.Name, d.module.IgnoredNamespaces)
	d.derived.NamespaceSelector = selector
	for _, w := range []webhookSpec{
		{Kind: webhook.Mutating.Kind, Function: admission.Mutate},
		{Kind: webhook.Validating.Kind, Function: admission.Validate},
	} {
		needed := admission.WebhookFor(d.module.Bindings, w.Function, nil)
		if len(needed.Rules) == 0 || !d.serves(string(w.Function)) {
			continue
		}
		w.Name = fmt.Sprintf("%s.%s.postern.dev", w.Function, d.derived.Name)
		if d.derived.Name == naming.DefaultModule {
			w.Name = fmt.Sprintf("%s.postern.dev", w.Function)
		}
		w.Rules, w.FailurePolicy, w.SideEffects, w.MatchConditions = needed.Rules, needed.FailurePolicy, needed.SideEffects, conditions
		if d.module.Config.Shadow {
			w.FailurePolicy = admissionv1.Ignore
		}
		d.derived.Webhooks = append(d.derived.Webhooks, w)
	}
}

// Exemptions keep from a module's webhooks what must work while they are down:
// kube-system, the module's own namespaces, the ignored ones, and leases.
// No exemption rests on a label that a user could set.
func Exemptions(name naming.Module, ignored []string) (*metav1.LabelSelector, []admissionv1.MatchCondition) {
	names, globs := splitGlobs(exemptNamespaces(name, ignored))
	selector := &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
		{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: names},
	}}
	conditions := []admissionv1.MatchCondition{{
		Name:       "not-a-lease",
		Expression: fmt.Sprintf("!(request.resource.group == '%s' && request.resource.resource == 'leases')", coordinationv1.GroupName),
	}}
	if len(globs) > 0 {
		conditions = append(conditions, admissionv1.MatchCondition{
			Name:       "not-in-an-ignored-namespace",
			Expression: fmt.Sprintf("!has(request.namespace) || !request.namespace.matches('%s')", namePattern(globs)),
		})
	}
	return selector, conditions
}

func exemptNamespaces(name naming.Module, ignored []string) []string {
	return sortedSet(append([]string{metav1.NamespaceSystem, corev1.NamespaceNodeLease, name.SystemNamespace(), name.StoreNamespace()}, ignored...))
}

func splitGlobs(patterns []string) (names, globs []string) {
	for _, pattern := range patterns {
		if strings.Contains(pattern, match.Any) {
			globs = append(globs, pattern)
		} else {
			names = append(names, pattern)
		}
	}
	return names, globs
}

// namePattern makes one regular expression of globs. A namespace's name has nothing to escape.
func namePattern(globs []string) string {
	return "^(" + strings.ReplaceAll(strings.Join(globs, "|"), match.Any, ".*") + ")$"
}

func sortedSet(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }
