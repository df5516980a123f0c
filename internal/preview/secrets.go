package preview

import (
	"context"
	"encoding/base64"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/state/record"
	"postern.dev/postern/kubeclient"
)

// A secretCopier makes an environment's copies of Secrets in Postern's own namespace. The originals are read for each
// reconcile and never stored in a plan, so that a rotation reaches every copy.
type secretCopier struct {
	client    *kubeclient.Client
	namespace string
}

// secretCopies are the copied Secrets of an inventory, by the index of their item.
type secretCopies map[int]apply.Object

func (c secretCopier) copies(ctx context.Context, owner apply.Owner, items []item) (secretCopies, error) {
	copies := secretCopies{}
	for index, it := range items {
		if !it.Copied {
			continue
		}
		original, err := c.original(ctx, it.Name)
		if err != nil {
			return nil, err
		}
		data := make(map[string]any, len(original.Data))
		for key, value := range original.Data {
			data[key] = base64.StdEncoding.EncodeToString(value)
		}
		copies[index] = owner.Prepare(map[string]any{
			"apiVersion": "v1",
			"kind":       "Secret",
			"metadata":   map[string]any{"name": it.Name, "namespace": it.Namespace},
			"type":       string(original.Type),
			"data":       data,
		})
	}
	return copies, nil
}

// original reads a Secret that may be copied.
func (c secretCopier) original(ctx context.Context, name string) (*corev1.Secret, error) {
	secret, err := kubeclient.For[*corev1.Secret](c.client, kubeclient.Secrets).In(c.namespace).Get(ctx, name)
	switch {
	case apierrors.IsNotFound(err):
		return nil, fault.Conflict.Errorf("the blueprint copies Secret %s, which is not in namespace %s", name, c.namespace)
	case err != nil:
		return nil, fmt.Errorf("read Secret %s/%s: %w", c.namespace, name, err)
	case record.IsOwnSecret(secret) || secret.Type == corev1.SecretTypeServiceAccountToken:
		return nil, fault.Conflict.Errorf("Secret %s/%s is of type %s, which is never copied", c.namespace, name, secret.Type)
	}
	return secret, nil
}
