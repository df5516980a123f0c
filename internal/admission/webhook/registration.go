// Package webhook is an install's two webhook configurations, as the
// running gateway sees them. It edits them, and never creates one: deleting
// them is how an operator turns admission off.
package webhook

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"postern.dev/postern/internal/naming"
	"postern.dev/postern/kubeclient"
)

const maxAttempts = 5

// The kinds of configuration. An install's are both named after its module.
var (
	Mutating   = kubeclient.Resource{Group: admissionv1.GroupName, Version: "v1", Kind: "MutatingWebhookConfiguration", Plural: "mutatingwebhookconfigurations"}
	Validating = kubeclient.Resource{Group: admissionv1.GroupName, Version: "v1", Kind: "ValidatingWebhookConfiguration", Plural: "validatingwebhookconfigurations"}
)

// A Registration reaches one module's configurations.
type Registration struct {
	Client *kubeclient.Client
	Module naming.Module
}

// configuration has the fields that the two kinds share.
type configuration struct {
	metav1.ObjectMeta `json:"metadata"`
	Webhooks          []admissionv1.ValidatingWebhook `json:"webhooks"`
}

// An operation is one step of a JSON Patch.
type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// EditBundles passes each webhook's caBundle through edit, and stores what changed.
func (r Registration) EditBundles(ctx context.Context, edit func([]byte) []byte) error {
	for _, kind := range []kubeclient.Resource{Mutating, Validating} {
		err := r.edit(ctx, kind, func(webhooks []admissionv1.ValidatingWebhook) (patch []operation) {
			for i, webhook := range webhooks {
				if bundle := edit(webhook.ClientConfig.CABundle); !slices.Equal(bundle, webhook.ClientConfig.CABundle) {
					patch = append(patch, operation{"add", fmt.Sprintf("/webhooks/%d/clientConfig/caBundle", i), bundle})
				}
			}
			return patch
		})
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

// edit patches a configuration by compare-and-swap.
func (r Registration) edit(ctx context.Context, kind kubeclient.Resource, change func([]admissionv1.ValidatingWebhook) []operation) error {
	var err error
	for range maxAttempts {
		if err = r.editOnce(ctx, kind, change); !apierrors.IsConflict(err) {
			break
		}
	}
	if err != nil {
		return fmt.Errorf("%s/%s: %w", kind.Kind, r.Module, err)
	}
	return nil
}

func (r Registration) editOnce(ctx context.Context, kind kubeclient.Resource, change func([]admissionv1.ValidatingWebhook) []operation) error {
	collection := kubeclient.For[*configuration](r.Client, kind)
	live, err := collection.Get(ctx, string(r.Module))
	if err != nil {
		return err
	}
	if !r.Module.Owns(live) {
		return fmt.Errorf("it lacks the label %s, so it is not this install's", r.Module.Selector())
	}
	patch := change(live.Webhooks)
	if len(patch) == 0 {
		return nil
	}
	body, err := json.Marshal(append(patch, operation{"replace", "/metadata/resourceVersion", live.ResourceVersion}))
	if err == nil {
		_, err = collection.Patch(ctx, live.Name, types.JSONPatchType, body)
	}
	return err
}
