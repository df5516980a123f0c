package preview

import (
	"context"

	"postern.dev/postern/internal/preview/stack"
)

// Stacks lists the shared definitions and singletons, with how many environments stand on each.
func (m *Manager) Stacks(ctx context.Context) ([]stack.Summary, error) {
	summaries, err := m.options.Stacks.List(ctx)
	if err != nil {
		return nil, err
	}
	live, err := m.records.List(ctx, Query{Live: true}.ofRecords())
	for index, summary := range summaries {
		summaries[index].Environments = len(usersOf(live.Records, summary.Cluster, summary.Name))
	}
	return summaries, err
}

// RemoveShared removes a definition or a singleton that nothing uses, and reports whether it has gone yet.
func (m *Manager) RemoveShared(ctx context.Context, cluster, name string) (gone bool, err error) {
	return m.options.Stacks.Remove(ctx, cluster, name, func(ctx context.Context) ([]string, error) {
		live, err := m.records.List(ctx, Query{Live: true}.ofRecords())
		if err == nil && len(live.Unreadable) > 0 {
			err = live.Unreadable[0] // it may be a user
		}
		return usersOf(live.Records, cluster, name), err
	})
}
