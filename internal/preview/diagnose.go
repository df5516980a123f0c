package preview

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/inspect"
	"postern.dev/postern/internal/preview/source"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/plan"
)

// Diagnose tries what a blueprint needs besides its manifests: the Secrets that it copies, its shared files,
// and kro if those hold a definition.
func (m *Manager) Diagnose(ctx context.Context, name string) (string, error) {
	bp, err := findBlueprint(m.planner.blueprints(), name)
	if err != nil {
		return "", err
	}

	var problems []error
	for _, secret := range bp.CopySecrets {
		_, err := m.planner.secrets.original(ctx, secret)
		problems = append(problems, err)
	}
	var shared []plan.Object
	if len(bp.Shared) > 0 {
		shared, err = source.Read(ctx, bp.Shared, nil, source.Options{})
		problems = append(problems, err)
	}
	if slices.ContainsFunc(shared, func(object plan.Object) bool { return object.Content["kind"] == inspect.KroDefinitions.Kind }) {
		problems = append(problems, m.planner.clusters.checkKro(ctx, bp.Cluster))
	}
	return fmt.Sprintf("%d Secrets to copy, %d shared objects", len(bp.CopySecrets), len(shared)), errors.Join(problems...)
}

func (c clusters) checkKro(ctx context.Context, cluster string) error {
	client, err := c.client(ctx, cluster)
	if err == nil {
		_, err = client.Resolve(ctx, inspect.KroDefinitions.GroupVersionKind())
	}
	if kubeclient.IsUnknownKind(err) {
		return fault.Conflict.Errorf("kro is not installed in %s", clusterName(cluster))
	}
	return err
}
