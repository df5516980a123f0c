package webhook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/kubeclient"
)

const (
	probeInterval = 50 * time.Millisecond
	probeTimeout  = time.Minute
)

var errNotOwned = errors.New("it exists, and Postern did not make it")

// External is the two configurations that point a cluster at a gateway outside it, such as that of `postern dev`.
type External struct {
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

// Apply creates or replaces both configurations, and waits until the apiserver has called through each.
func (e External) Apply(ctx context.Context, client *kubeclient.Client) error {
	if err := e.apply(ctx, client, Mutating, e.webhooks("mutate", e.Mutate)); err != nil {
		return err
	}
	return e.apply(ctx, client, Validating, e.webhooks("validate", e.Validate))
}

// webhooks gives a function's webhook, or none if it has no rules.
func (e External) webhooks(function string, rules []admissionv1.RuleWithOperations) []admissionv1.ValidatingWebhook {
	if len(rules) == 0 {
		return nil
	}
	path := "/v1/" + function
	if e.Secret != "" {
		path += "/" + url.PathEscape(e.Secret)
	}
	return []admissionv1.ValidatingWebhook{{
		Name: function + ".postern.dev", ClientConfig: e.clientConfig(path), Rules: rules,
		NamespaceSelector: e.NamespaceSelector, MatchConditions: e.MatchConditions,
		FailurePolicy: &e.FailurePolicy, TimeoutSeconds: new(int32(30)),
		SideEffects: new(admissionv1.SideEffectClassNoneOnDryRun), AdmissionReviewVersions: []string{"v1"},
	}}
}

func (e External) clientConfig(path string) admissionv1.WebhookClientConfig {
	return admissionv1.WebhookClientConfig{URL: new(e.URL + path), CABundle: e.CABundle}
}

func (e External) apply(
	ctx context.Context, client *kubeclient.Client, kind kubeclient.Resource, hooks []admissionv1.ValidatingWebhook,
) error {
	collection := kubeclient.For[*configuration](client, kind)
	if _, err := e.getOwned(ctx, collection); err != nil && !apierrors.IsNotFound(err) {
		return err
	}

	// The gateway does not serve this path, so the probe is refused as soon as the configuration is in use.
	probe := NewProbe()
	wanted := &configuration{
		ObjectMeta: metav1.ObjectMeta{Name: e.Name, Labels: e.Module.Labels()},
		Webhooks:   append([]admissionv1.ValidatingWebhook{probe.Webhook(e.clientConfig("/probe"))}, hooks...),
	}
	if _, err := collection.Apply(ctx, wanted, kubeclient.ApplyOptions{FieldManager: "postern-dev", Force: true}); err != nil {
		return fmt.Errorf("%s/%s: register: %w", kind.Kind, e.Name, err)
	}
	return awaitCall(ctx, client, probe)
}

// awaitCall waits until the apiserver calls the probe's webhook, and fails if that call did not reach the gateway.
func awaitCall(ctx context.Context, client *kubeclient.Client, probe Probe) error {
	var refusal error
	err := wait.PollUntilContextTimeout(ctx, probeInterval, probeTimeout, true, func(ctx context.Context) (bool, error) {
		refusal = probe.Send(ctx, client, metav1.NamespaceDefault)
		return refusal != nil && strings.Contains(refusal.Error(), probe.WebhookName()), nil
	})
	if err != nil {
		return fmt.Errorf("wait for the apiserver to take up the webhooks: %w", cmp.Or(refusal, err))
	}
	// Only a failure to connect quotes the request.
	if _, cause, failed := strings.Cut(refusal.Error(), `Post "`); failed {
		return fault.Unavailable.Errorf(`the cluster cannot reach the gateway: Post "%s`, cause)
	}
	return nil
}

// Remove deletes both configurations, unless they are someone else's.
func (e External) Remove(ctx context.Context, client *kubeclient.Client) error {
	var failures []error
	for _, kind := range bothKinds {
		collection := kubeclient.For[*configuration](client, kind)
		live, err := e.getOwned(ctx, collection)
		if err == nil {
			err = collection.Delete(ctx, e.Name, kubeclient.DeleteOptions{UID: live.UID})
		}
		if !apierrors.IsNotFound(err) && !errors.Is(err, errNotOwned) {
			failures = append(failures, err)
		}
	}
	return errors.Join(failures...)
}

func (e External) getOwned(ctx context.Context, collection kubeclient.Collection[*configuration]) (*configuration, error) {
	live, err := collection.Get(ctx, e.Name)
	if err == nil && !e.Module.Owns(live) {
		err = errNotOwned
	}
	if err != nil {
		return nil, fmt.Errorf("%s/%s: %w", collection.Resource().Kind, e.Name, err)
	}
	return live, nil
}
