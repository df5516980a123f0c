package importer

import (
	"context"
	"fmt"
	"slices"

	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"postern.dev/postern/kubeclient"
)

const (
	webhookName = "validation.gatekeeper.sh"
	ignoreLabel = "admission.gatekeeper.sh/ignore"
	exemptFile  = "exempt-namespaces.yaml"
)

// takeExemptions names the namespaces that Gatekeeper's webhook leaves out, in a Config of their own.
func (im *Import) takeExemptions(ctx context.Context, kube *kubeclient.Client) error {
	webhook, err := findWebhook(ctx, kube)
	if err != nil {
		return err
	}
	im.skipWebhookFilters(webhook)
	seen, err := metav1.LabelSelectorAsSelector(webhook.NamespaceSelector)
	if err != nil {
		return fmt.Errorf("the webhook %s: namespaceSelector: %w", webhookName, err)
	}
	var excluded []any
	for namespace, err := range kubeclient.For[*metav1.PartialObjectMetadata](kube, kubeclient.Namespaces).All(ctx, kubeclient.ListOptions{}) {
		if err != nil {
			return fmt.Errorf("list namespaces: %w", err)
		}
		if !seen.Matches(labels.Set(namespace.Labels)) {
			im.ExemptNamespaces, excluded = append(im.ExemptNamespaces, namespace.Name), append(excluded, namespace.Name)
		}
	}
	if len(excluded) == 0 {
		return nil
	}
	// Gatekeeper's audit does see these namespaces, and so will a scan.
	im.files[exemptFile] = []object{&unstructured.Unstructured{Object: map[string]any{
		"apiVersion": configGroup + "/v1alpha1",
		"kind":       "Config",
		"metadata":   map[string]any{"name": "exempt-namespaces"},
		"spec":       map[string]any{"match": []any{map[string]any{"excludedNamespaces": excluded, "processes": []any{"webhook"}}}},
	}}}
	note := "the namespaces that it leaves out are named in " + exemptFile + "; add any that come later"
	im.Notes = append(im.Notes, Remark{"Webhook", webhookName, note})
	return nil
}

// findWebhook reads Gatekeeper's webhook. If that has been removed already, it gives one with Gatekeeper's default selector.
func findWebhook(ctx context.Context, kube *kubeclient.Client) (registration.ValidatingWebhook, error) {
	resource := kubeclient.Resource{
		Group: registration.GroupName, Version: "v1", Kind: "ValidatingWebhookConfiguration", Plural: "validatingwebhookconfigurations",
	}
	configurations := kubeclient.For[*registration.ValidatingWebhookConfiguration](kube, resource)
	for configuration, err := range configurations.All(ctx, kubeclient.ListOptions{}) {
		if err != nil {
			return registration.ValidatingWebhook{}, fmt.Errorf("list %s: %w", resource.Plural, err)
		}
		for _, webhook := range configuration.Webhooks {
			if webhook.Name == webhookName {
				return webhook, nil
			}
		}
	}
	return registration.ValidatingWebhook{NamespaceSelector: &metav1.LabelSelector{
		MatchExpressions: []metav1.LabelSelectorRequirement{{Key: ignoreLabel, Operator: metav1.LabelSelectorOpDoesNotExist}},
	}}, nil
}

func (im *Import) skipWebhookFilters(webhook registration.ValidatingWebhook) {
	skip := func(reason string) { im.Skipped = append(im.Skipped, Remark{"Webhook", webhookName, reason}) }
	if selector := webhook.ObjectSelector; selector != nil && len(selector.MatchLabels)+len(selector.MatchExpressions) > 0 {
		skip("its objectSelector is not carried over: write an exception, or a labelSelector in each constraint")
	}
	if len(webhook.MatchConditions) > 0 {
		skip("its matchConditions are not carried over")
	}
	if slices.ContainsFunc(webhook.Rules, func(rule registration.RuleWithOperations) bool {
		return slices.ContainsFunc(rule.Operations, func(op registration.OperationType) bool {
			return op != registration.Create && op != registration.Update
		})
	}) {
		skip("it also takes DELETE or CONNECT: name them under targets[].operations in the templates that need them")
	}
}
