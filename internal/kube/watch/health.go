package watch

import (
	"fmt"
	"sync"
	"time"

	"postern.dev/postern/kubeclient"
)

// Health says whether what a watch has delivered can be trusted.
type Health struct {
	plural    string
	tolerance time.Duration

	mu           sync.RWMutex
	listed       bool
	failure      error
	failingSince time.Time
}

// NewHealth trusts a watch from its first list, until it has been failing for as long as tolerance.
func NewHealth(resource kubeclient.Resource, tolerance time.Duration) *Health {
	return &Health{plural: resource.Plural, tolerance: tolerance}
}

// Observe is for [Options.Observe].
func (h *Health) Observe(state State, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()

	if err != nil && h.failure == nil {
		h.failingSince = time.Now()
	}
	h.failure = err
	h.listed = h.listed || state == Listed
}

// Listed reports whether the first list is in.
func (h *Health) Listed() bool {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return h.listed
}

// Err says why reads must go to the cluster. It is nil while they can be answered from memory.
func (h *Health) Err() error {
	h.mu.RLock()
	defer h.mu.RUnlock()

	switch {
	case !h.listed && h.failure != nil:
		return fmt.Errorf("cannot list %s: %w", h.plural, h.failure)
	case !h.listed:
		return fmt.Errorf("%s have not been listed yet", h.plural)
	case h.failure != nil && time.Since(h.failingSince) >= h.tolerance:
		return fmt.Errorf("the watch on %s has been failing for %s: %w", h.plural, time.Since(h.failingSince).Round(time.Second), h.failure)
	}
	return nil
}
