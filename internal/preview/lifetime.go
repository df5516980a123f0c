package preview

import (
	"context"
	"time"

	"postern.dev/postern/internal/fault"
)

// Extend makes an environment last for ttl from now, or with no ttl for its
// blueprint's default. The blueprint's maximum applies. It never shortens a life.
func (m *Manager) Extend(ctx context.Context, id string, ttl time.Duration) (Environment, error) {
	known, err := m.find(ctx, id)
	if err != nil {
		return Environment{}, err
	}
	recipe, err := findBlueprint(m.options.Blueprints, known.Value.Blueprint)
	if err != nil {
		return Environment{}, err
	}
	lifetime, err := recipe.Lifetime(ttl)
	if err != nil {
		return Environment{}, err
	}
	extended, err := m.amend(ctx, known, func(e *entry) error {
		if !isLive(*e) {
			return fault.Conflict.Errorf("environment %s has been torn down; provision it again", id)
		}
		e.Value.ExpiresAt = latest(e.Value.ExpiresAt, m.expiry(lifetime))
		return nil
	})
	if err != nil {
		return Environment{}, err
	}
	return m.status(ctx, extended)
}

func (m *Manager) expiry(lifetime time.Duration) time.Time {
	return m.now().Add(lifetime).Truncate(time.Second)
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
