package webhook

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"postern.dev/postern/internal/fault/retry"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/kubeclient"
)

// The two kinds of webhook configuration.
var (
	Mutating = kubeclient.Resource{
		Group: admissionv1.GroupName, Version: "v1", Kind: "MutatingWebhookConfiguration", Plural: "mutatingwebhookconfigurations",
	}
	Validating = kubeclient.Resource{
		Group: admissionv1.GroupName, Version: "v1", Kind: "ValidatingWebhookConfiguration", Plural: "validatingwebhookconfigurations",
	}
	bothKinds = []kubeclient.Resource{Mutating, Validating}
)

// patchManager is the field manager that the apiserver makes of Postern's user agent.
const patchManager = "postern"

// A Registration is an install's two configurations, which are both named after its module.
// It never creates one, because deleting them is how an administrator turns admission off.
type Registration struct {
	Client *kubeclient.Client
	Module naming.Module
}

// configuration has the fields that the two kinds share.
type configuration struct {
	metav1.ObjectMeta `json:"metadata"`
	Webhooks          []admissionv1.ValidatingWebhook `json:"webhooks"`
}

// A patchOperation is one step of a JSON Patch.
type patchOperation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// A patcher gives the JSON Patch for a configuration that has these webhooks, or nothing to leave it alone.
type patcher func([]admissionv1.ValidatingWebhook) []patchOperation

// SentSecrets gives the webhook secrets that the apiserver now sends, as the last segment of each Service's path.
func (r Registration) SentSecrets(ctx context.Context) ([]string, error) {
	var sent []string
	for _, kind := range bothKinds {
		live, err := kubeclient.For[*configuration](r.Client, kind).Get(ctx, string(r.Module))
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("%s/%s: %w", kind.Kind, r.Module, err)
		}
		for _, webhook := range live.Webhooks {
			if service := webhook.ClientConfig.Service; service != nil && service.Path != nil {
				sent = append(sent, path.Base(*service.Path))
			}
		}
	}
	return sent, nil
}

// EditBundles passes each webhook's caBundle through edit, and stores what changed.
func (r Registration) EditBundles(ctx context.Context, edit func([]byte) []byte) error {
	for _, kind := range bothKinds {
		err := r.edit(ctx, kind, func(webhooks []admissionv1.ValidatingWebhook) (patch []patchOperation) {
			for i, webhook := range webhooks {
				if bundle := edit(webhook.ClientConfig.CABundle); !slices.Equal(bundle, webhook.ClientConfig.CABundle) {
					patch = append(patch, patchOperation{"add", fmt.Sprintf("/webhooks/%d/clientConfig/caBundle", i), bundle})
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
func (r Registration) edit(ctx context.Context, kind kubeclient.Resource, change patcher) error {
	err := retry.OnConflict(ctx, func() (bool, error) {
		err := r.editOnce(ctx, kind, change)
		return apierrors.IsConflict(err), err
	})
	if err != nil {
		return fmt.Errorf("%s/%s: %w", kind.Kind, r.Module, err)
	}
	return nil
}

func (r Registration) editOnce(ctx context.Context, kind kubeclient.Resource, change patcher) error {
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
	body, err := json.Marshal(append(patch, patchOperation{"replace", "/metadata/resourceVersion", live.ResourceVersion}))
	if err != nil {
		return err
	}
	patched, err := collection.Patch(ctx, live.Name, types.JSONPatchType, body)
	if err != nil {
		return err
	}
	return disown(ctx, collection, patched)
}

// disown gives up the fields that a patch has made Postern's. Helm 4 applies server-side, and would conflict on them at its next upgrade.
func disown(ctx context.Context, collection kubeclient.Collection[*configuration], live *configuration) error {
	i := slices.IndexFunc(live.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == patchManager && entry.Operation == metav1.ManagedFieldsOperationUpdate
	})
	if i < 0 {
		return nil
	}
	entry := fmt.Sprintf("/metadata/managedFields/%d", i)
	body, err := json.Marshal([]patchOperation{{"test", entry + "/manager", patchManager}, {"remove", entry, nil}})
	if err != nil {
		return err
	}
	_, err = collection.Patch(ctx, live.Name, types.JSONPatchType, body)
	if apierrors.IsInvalid(err) {
		return nil // the test failed, since another replica has removed the entry
	}
	return err
}
