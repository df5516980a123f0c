package importer

import (
	"context"
	"fmt"
	"slices"
	"strings"

	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"postern.dev/postern/kubeclient"
	"postern.dev/postern/policies/imported"
)

const (
	ignoreLabel = "admission.gatekeeper.sh/ignore"
	exemptFile  = "exempt-namespaces.yaml"
)

// A hook is one of Gatekeeper's two webhooks.
type hook struct {
	name string
	// process is its name in a Config.
	process string
	// kind is that of its configuration.
	kind string
}

var (
	validatingHook = hook{"validation.gatekeeper.sh", "webhook", "ValidatingWebhookConfiguration"}
	mutatingHook   = hook{"mutation.gatekeeper.sh", "mutation-webhook", "MutatingWebhookConfiguration"}
)

// takeExemptions names the namespaces that Gatekeeper's webhooks leave out, in a Config of their own.
// Gatekeeper's audit does see these namespaces, and so will a scan.
func (im *Import) takeExemptions(ctx context.Context, kube *kubeclient.Client) error {
	namespaces, err := kubeclient.For[*metav1.PartialObjectMetadata](kube, kubeclient.Namespaces).Collect(ctx, kubeclient.ListOptions{})
	if err != nil {
		return fmt.Errorf("list namespaces: %w", err)
	}
	hooks := []hook{validatingHook}
	if im.Mutators > 0 {
		hooks = append(hooks, mutatingHook)
	}

	var entries []any
	for _, h := range hooks {
		webhook, err := h.find(ctx, kube)
		if err != nil {
			return err
		}
		im.skipWebhookFilters(webhook, h)
		excluded, err := leftOut(webhook, namespaces)
		if err != nil {
			return err
		}
		if len(excluded) == 0 {
			continue
		}
		if h == validatingHook {
			im.ExemptNamespaces = excluded
		}
		entries = append(entries, map[string]any{"excludedNamespaces": excluded, "processes": []string{h.process}})
		note := "the namespaces that it leaves out are named in " + exemptFile + "; add any that come later"
		im.Notes = append(im.Notes, imported.Remark{Kind: "Webhook", Name: h.name, Reason: note})
	}
	if len(entries) > 0 {
		im.files[exemptFile] = []object{&unstructured.Unstructured{Object: map[string]any{
			"apiVersion": configGroup + "/v1alpha1",
			"kind":       "Config",
			"metadata":   map[string]any{"name": "exempt-namespaces"},
			"spec":       map[string]any{"match": entries},
		}}}
	}
	return nil
}

func leftOut(webhook registration.ValidatingWebhook, namespaces []*metav1.PartialObjectMetadata) (names []string, err error) {
	seen, err := metav1.LabelSelectorAsSelector(webhook.NamespaceSelector)
	if err != nil {
		return nil, fmt.Errorf("the webhook %s: namespaceSelector: %w", webhook.Name, err)
	}
	for _, namespace := range namespaces {
		if !seen.Matches(labels.Set(namespace.Labels)) {
			names = append(names, namespace.Name)
		}
	}
	return names, nil
}

// find reads the webhook. If that has been removed already, it gives one with Gatekeeper's default selector.
// A mutating webhook has every field of a validating one, so one type serves for both.
func (h hook) find(ctx context.Context, kube *kubeclient.Client) (registration.ValidatingWebhook, error) {
	resource := kubeclient.Resource{Group: registration.GroupName, Version: "v1", Kind: h.kind, Plural: strings.ToLower(h.kind) + "s"}
	configurations := kubeclient.For[*registration.ValidatingWebhookConfiguration](kube, resource)
	for configuration, err := range configurations.All(ctx, kubeclient.ListOptions{}) {
		if err != nil {
			return registration.ValidatingWebhook{}, fmt.Errorf("list %s: %w", resource.Plural, err)
		}
		for _, webhook := range configuration.Webhooks {
			if webhook.Name == h.name {
				return webhook, nil
			}
		}
	}
	return registration.ValidatingWebhook{NamespaceSelector: &metav1.LabelSelector{
		MatchExpressions: []metav1.LabelSelectorRequirement{{Key: ignoreLabel, Operator: metav1.LabelSelectorOpDoesNotExist}},
	}}, nil
}

func (im *Import) skipWebhookFilters(webhook registration.ValidatingWebhook, h hook) {
	skip := func(reason string) {
		im.Skipped = append(im.Skipped, imported.Remark{Kind: "Webhook", Name: h.name, Reason: reason})
	}
	if selector := webhook.ObjectSelector; selector != nil && len(selector.MatchLabels)+len(selector.MatchExpressions) > 0 {
		skip("its objectSelector is not carried over: write an exception, or a labelSelector in each match")
	}
	if len(webhook.MatchConditions) > 0 {
		skip("its matchConditions are not carried over")
	}
	if h == mutatingHook && slices.ContainsFunc(webhook.Rules, takesSubresources) {
		skip("it also takes subresources, which mutators do not get here")
	}
	if h == validatingHook && slices.ContainsFunc(webhook.Rules, func(rule registration.RuleWithOperations) bool {
		return slices.ContainsFunc(rule.Operations, func(op registration.OperationType) bool {
			return op != registration.Create && op != registration.Update
		})
	}) {
		skip("it also takes DELETE or CONNECT: set --constraint-operations, or list them in the templates' targets[].operations")
	}
}

func takesSubresources(rule registration.RuleWithOperations) bool {
	return slices.ContainsFunc(rule.Resources, func(resource string) bool { return strings.Contains(resource, "/") })
}
