package infra

import (
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"postern.dev/postern/internal/admission/webhook"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/policies"
)

// A webhookConfiguration is what the chart needs to write a MutatingWebhookConfiguration or a ValidatingWebhookConfiguration.
type webhookConfiguration struct {
	webhook.Settings // embedded, so that its keys are beside these

	Kind            string                       `json:"kind"`
	Name            string                       `json:"name"`
	Function        policies.Phase               `json:"function"`
	MatchConditions []admissionv1.MatchCondition `json:"matchConditions"`
}

// webhooksOf gives a configuration to each phase that is served and has bindings.
func webhooksOf(m Module, conditions []admissionv1.MatchCondition) []webhookConfiguration {
	var all []webhookConfiguration
	for _, w := range []webhookConfiguration{
		{Kind: webhook.Mutating.Kind, Function: policies.Mutate},
		{Kind: webhook.Validating.Kind, Function: policies.Validate},
	} {
		w.Settings = webhook.For(m.Bindings, w.Function)
		if len(w.Rules) == 0 || !m.serves(string(w.Function)) {
			continue
		}
		w.MatchConditions = conditions
		if m.Config.Shadow {
			w.FailurePolicy = admissionv1.Ignore
		}
		w.Name = fmt.Sprintf("%s.%s.postern.dev", w.Function, m.Config.Name)
		if m.Config.Name == naming.DefaultModule {
			w.Name = fmt.Sprintf("%s.postern.dev", w.Function)
		}
		all = append(all, w)
	}
	return all
}
