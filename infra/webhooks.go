package infra

import (
	"cmp"
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"postern.dev/postern/internal/admission/match"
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
		if len(w.Rules) == 0 && !m.Config.ReadsCluster() || !m.serves(string(w.Function)) {
			continue
		}
		if m.Config.ReadsCluster() { // a policy of either phase may come at any time
			w.FailurePolicy = admissionv1.Fail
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

// Denies reports whether the install's webhooks enforce their verdicts.
func (s *Spec) Denies() bool { return s.HasWebhooks() && !s.module.Config.Shadow }

// Covers reports whether the webhooks are asked about a namespace's objects.
func (s *Spec) Covers(namespace metav1.Object) (bool, error) {
	exempt := webhook.ExemptNamespaces(s.derived.Name, s.module.IgnoredNamespaces, s.module.Config.CoverKubeSystem)
	if match.AnyGlob(exempt, namespace.GetName()) {
		return false, nil
	}
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(s.module.Config.Installation.Webhooks.NamespaceSelector, &metav1.LabelSelector{}))
	if err != nil {
		return false, fmt.Errorf("install.webhooks.namespaceSelector: %w", err)
	}
	return selector.Matches(labels.Set(namespace.GetLabels())), nil
}
