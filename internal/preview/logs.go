package preview

import (
	"context"
	"encoding/base64"
	"maps"
	"slices"
	"time"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/fault/retry"
	"postern.dev/postern/internal/kube/logs"
	"postern.dev/postern/internal/kube/object"
)

// Logs reads an environment's logs and Events, with the values of its Secrets masked.
func (m *Manager) Logs(ctx context.Context, id string, query logs.Query) (logs.Logs, error) {
	reader, err := m.logReader(ctx, id)
	if err != nil {
		return logs.Logs{}, err
	}
	if reader == nil {
		return logs.Logs{Containers: []logs.Container{}, Events: []logs.Event{}, Cursor: query.Cursor}, nil
	}
	return reader.Read(ctx, query)
}

// AwaitLogs returns once [Manager.Logs] may have something to answer, or when ctx ends. It takes one interval at least.
func (m *Manager) AwaitLogs(ctx context.Context, id string, query logs.Query, interval time.Duration) {
	reader, err := m.logReader(ctx, id)
	if err != nil || reader == nil {
		_ = retry.Pause(ctx, interval) // the caller sees for itself that ctx has ended
		return
	}
	reader.Await(ctx, query, interval)
}

// logReader gives nil while an environment has no namespace that can be read.
func (m *Manager) logReader(ctx context.Context, id string) (*logs.Reader, error) {
	rec, err := m.store.find(ctx, id)
	if err != nil {
		return nil, err
	}
	env := rec.Value
	if env.deleted() {
		return nil, fault.Conflict.Errorf("environment %s has been torn down, and its logs with it", id)
	}
	at, err := m.reporter.clusters.target(ctx, env.Cluster, id)
	if err != nil {
		return nil, err
	}
	namespace, err := at.getNamespace(ctx, env.Namespace)
	if err != nil {
		return nil, err
	}
	// A namespace that is being deleted loses its Secrets before its pods, whose lines could then not be masked.
	if at.ownership(namespace, env) != current {
		return nil, nil
	}

	hidden, err := m.store.hookSecrets(ctx, env)
	if err != nil {
		return nil, err
	}
	hidden = slices.AppendSeq(hidden, maps.Values(env.Secrets))

	reader := &logs.Reader{Client: at.client, Namespace: env.Namespace, Hidden: hidden, Now: m.store.now()}
	for _, it := range env.Items {
		reader.Objects = append(reader.Objects, it.String())
	}
	return reader, nil
}

// hookSecrets gives the values of the Secrets that are deleted once the hooks have ended, while a failed hook's log stays.
func (s *store) hookSecrets(ctx context.Context, env storedEnv) (values []string, err error) {
	isDeleted := func(it item) bool { return it.APIVersion == "v1" && it.Kind == "Secret" && it.Hook.DeleteOnSuccess }
	if !slices.ContainsFunc(env.Items, isDeleted) {
		return nil, nil
	}
	ctx, release := withMemory(ctx)
	defer release()
	stored, err := s.loadPlan(ctx, env)
	if err != nil {
		return nil, err
	}

	for index, it := range env.Items {
		if !isDeleted(it) {
			continue
		}
		data := object.Map(asStored(stored.Manifests[index]), "data")
		for key := range data {
			value, _ := base64.StdEncoding.DecodeString(object.String(data, key)) // the apiserver refuses what is not base64
			values = append(values, string(value))
		}
	}
	return values, nil
}
