// Package webhooks points a cluster at a gateway that runs outside it, for as long as that runs.
package webhooks

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/admission/webhook"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/kubeclient"
)

// Registration is a mutating and a validating webhook configuration of one name.
type Registration struct {
	Name   string
	Module naming.Module

	URL      string // of the gateway, as the apiserver reaches it
	Secret   string // the webhook secret, if the gateway has one
	CABundle []byte

	Mutate, Validate  []admissionv1.RuleWithOperations
	NamespaceSelector *metav1.LabelSelector
	MatchConditions   []admissionv1.MatchCondition
	FailurePolicy     admissionv1.FailurePolicyType
}

// configuration has the fields that the two kinds share.
type configuration struct {
	metav1.ObjectMeta `json:"metadata"`
	Webhooks          []admissionv1.ValidatingWebhook `json:"webhooks"`
}

// Apply creates or replaces both configurations, and waits until the apiserver has called through each.
func (r Registration) Apply(ctx context.Context, client *kubeclient.Client) error {
	if err := r.apply(ctx, client, webhook.Mutating, "mutate", r.Mutate); err != nil {
		return err
	}
	return r.apply(ctx, client, webhook.Validating, "validate", r.Validate)
}

func (r Registration) apply(ctx context.Context, client *kubeclient.Client, kind kubeclient.Resource, function string, rules []admissionv1.RuleWithOperations) error {
	collection := kubeclient.For[*configuration](client, kind)
	if _, err := r.existing(ctx, collection); err != nil {
		return err
	}
	probe := newProbe()
	wanted := &configuration{
		ObjectMeta: metav1.ObjectMeta{Name: r.Name, Labels: r.Module.Labels()},
		Webhooks:   []admissionv1.ValidatingWebhook{probe.webhook(r.clientConfig("/probe"))},
	}
	if len(rules) > 0 {
		path := "/v1/" + function
		if r.Secret != "" {
			path += "/" + url.PathEscape(r.Secret)
		}
		wanted.Webhooks = append(wanted.Webhooks, admissionv1.ValidatingWebhook{
			Name: function + ".postern.dev", ClientConfig: r.clientConfig(path), Rules: rules,
			NamespaceSelector: r.NamespaceSelector, MatchConditions: r.MatchConditions,
			FailurePolicy: &r.FailurePolicy, TimeoutSeconds: new(int32(30)),
			SideEffects: new(admissionv1.SideEffectClassNoneOnDryRun), AdmissionReviewVersions: []string{"v1"},
		})
	}
	if _, err := collection.Apply(ctx, wanted, kubeclient.ApplyOptions{FieldManager: "postern-dev", Force: true}); err != nil {
		return fmt.Errorf("%s/%s: register: %w", kind.Kind, r.Name, err)
	}
	return probe.await(ctx, client)
}

func (r Registration) clientConfig(path string) admissionv1.WebhookClientConfig {
	return admissionv1.WebhookClientConfig{URL: new(r.URL + path), CABundle: r.CABundle}
}

// Remove deletes both configurations.
func (r Registration) Remove(ctx context.Context, client *kubeclient.Client) error {
	var failures []error
	for _, kind := range []kubeclient.Resource{webhook.Mutating, webhook.Validating} {
		collection := kubeclient.For[*configuration](client, kind)
		found, err := r.existing(ctx, collection)
		if found != nil {
			err = collection.Delete(ctx, r.Name, kubeclient.DeleteOptions{UID: found.UID})
		}
		if !apierrors.IsNotFound(err) && !errors.Is(err, errForeign) {
			failures = append(failures, err)
		}
	}
	return errors.Join(failures...)
}

var errForeign = errors.New("it exists, and Postern did not make it")

// existing returns the module's configuration of that name, or nil if there is none.
func (r Registration) existing(ctx context.Context, collection kubeclient.Collection[*configuration]) (*configuration, error) {
	found, err := collection.Get(ctx, r.Name)
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err == nil && !r.Module.Owns(found):
		err = errForeign
	}
	if err != nil {
		return nil, fmt.Errorf("%s/%s: %w", collection.Resource().Kind, r.Name, err)
	}
	return found, nil
}
