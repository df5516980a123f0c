package preview

import (
	"context"
	"errors"
	"fmt"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/kube/inspect"
	"postern.dev/postern/internal/preview/source"
	"postern.dev/postern/kubeclient"
)

// Diagnose tries what a blueprint needs besides its manifests: the Secrets
// that it copies, its shared files, and kro if those hold a definition.
func (m *Manager) Diagnose(ctx context.Context, name string) (string, error) {
	recipe, err := findBlueprint(m.options.Blueprints, name)
	if err != nil {
		return "", err
	}
	var problems []error
	for _, secret := range recipe.CopySecrets {
		_, err := m.copyOf(ctx, apply.Owner{}, apply.Ref{Name: secret})
		problems = append(problems, err)
	}
	shared, needsKro := 0, false
	if len(recipe.Shared) > 0 {
		objects, err := source.Read(ctx, recipe.Shared, nil, source.Options{})
		problems, shared = append(problems, err), len(objects)
		for _, object := range objects {
			needsKro = needsKro || object.Content["kind"] == inspect.KroDefinitions.Kind
		}
	}
	if needsKro {
		problems = append(problems, m.checkKro(ctx, recipe.Cluster))
	}
	return fmt.Sprintf("%d Secrets to copy, %d shared objects", len(recipe.CopySecrets), shared), errors.Join(problems...)
}

func (m *Manager) checkKro(ctx context.Context, cluster string) error {
	client, err := m.options.Cluster(ctx, cluster)
	if err == nil {
		_, err = client.Resolve(ctx, inspect.KroDefinitions.GroupVersionKind())
	}
	if kubeclient.IsUnknownKind(err) {
		return fault.Conflict.Errorf("kro is not installed in %s", clusterName(cluster))
	}
	return err
}
