package preview

import (
	"context"
	"maps"
	"slices"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/logs"
)

// Logs reads an environment's logs and Events, with the values of its Secrets masked.
func (m *Manager) Logs(ctx context.Context, id string, query logs.Query) (logs.Logs, error) {
	rec, err := m.store.find(ctx, id)
	if err != nil {
		return logs.Logs{}, err
	}
	env := rec.Value
	if env.deleted() {
		return logs.Logs{}, fault.Conflict.Errorf("environment %s has been torn down, and its logs with it", id)
	}
	at, err := m.reporter.clusters.target(ctx, env.Cluster, id)
	if err != nil {
		return logs.Logs{}, err
	}
	namespace, err := at.getNamespace(ctx, env.Namespace)
	if err != nil {
		return logs.Logs{}, err
	}
	// A namespace that is being deleted loses its Secrets before its pods, whose lines could then not be masked.
	if at.ownership(namespace, env) != current {
		return logs.Logs{Containers: []logs.Container{}, Events: []logs.Event{}, Cursor: query.Cursor}, nil
	}

	reader := logs.Reader{Client: at.client, Namespace: env.Namespace, Hidden: slices.Collect(maps.Values(env.Secrets)), Now: m.store.now()}
	for _, it := range env.Items {
		reader.Objects = append(reader.Objects, it.String())
	}
	return reader.Read(ctx, query)
}
