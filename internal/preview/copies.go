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

// copyOf makes an environment's copy of a Secret in Postern's namespace. It is
// read for each pass and never kept in a plan, so a rotation reaches every copy.
func (m *Manager) copyOf(ctx context.Context, owner apply.Owner, ref apply.Ref) (apply.Object, error) {
	home := m.options.Module.SystemNamespace()
	original, err := kubeclient.For[*corev1.Secret](m.options.Home, kubeclient.Secrets).In(home).Get(ctx, ref.Name)
	switch {
	case apierrors.IsNotFound(err):
		return apply.Object{}, fault.Conflict.Errorf("the blueprint copies Secret %s, which is not in namespace %s", ref.Name, home)
	case err != nil:
		return apply.Object{}, fmt.Errorf("read Secret %s/%s: %w", home, ref.Name, err)
	case record.IsOwnSecret(original) || original.Type == corev1.SecretTypeServiceAccountToken:
		return apply.Object{}, fault.Conflict.Errorf("Secret %s/%s is of type %s, which is never copied", home, ref.Name, original.Type)
	}
	data := make(map[string]any, len(original.Data))
	for key, value := range original.Data {
		data[key] = base64.StdEncoding.EncodeToString(value)
	}
	return owner.Prepare(map[string]any{
		"apiVersion": "v1",
		"kind":       "Secret",
		"metadata":   map[string]any{"name": ref.Name, "namespace": ref.Namespace},
		"type":       string(original.Type),
		"data":       data,
	}), nil
}

// copiesOf gives the copied Secrets among items, by position.
func (m *Manager) copiesOf(ctx context.Context, owner apply.Owner, items []item) (map[int]apply.Object, error) {
	copies := map[int]apply.Object{}
	for index, it := range items {
		if !it.Copied {
			continue
		}
		var err error
		if copies[index], err = m.copyOf(ctx, owner, it.Ref); err != nil {
			return nil, err
		}
	}
	return copies, nil
}

// readCopies also makes the originals' present content what the inventory wants.
func (p *pass) readCopies(ctx context.Context) (map[int]apply.Object, error) {
	copies, err := p.copiesOf(ctx, p.site.owner, p.items)
	for index, object := range copies {
		p.items[index].Hash = object.Hash
	}
	return copies, err
}
