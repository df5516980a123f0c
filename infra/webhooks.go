package infra

import (
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"postern.dev/postern/internal/admission/webhook"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/policies"
)

// A webhookSpec is the derived part of one configuration.
type webhookSpec struct {
	Kind            string                           `json:"kind"`
	Name            string                           `json:"name"`
	Function        policies.Phase                   `json:"function"`
	FailurePolicy   admissionv1.FailurePolicyType    `json:"failurePolicy"`
	SideEffects     admissionv1.SideEffectClass      `json:"sideEffects"`
	Rules           []admissionv1.RuleWithOperations `json:"rules"`
	MatchConditions []admissionv1.MatchCondition     `json:"matchConditions"`
}

func (d *Spec) deriveWebhooks() {
	selector, conditions := webhook.Exemptions(d.derived.Name, d.module.IgnoredNamespaces)
	d.derived.NamespaceSelector = selector
	for _, w := range []webhookSpec{
		{Kind: webhook.Mutating.Kind, Function: policies.Mutate},
		{Kind: webhook.Validating.Kind, Function: policies.Validate},
	} {
		needed := webhook.For(d.module.Bindings, w.Function)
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

func sortedSet(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }
