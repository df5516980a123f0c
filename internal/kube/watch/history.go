package watch

import (
	"context"
	"sync"
)

// A History keeps every event, to serve watches on what lives only in memory. Its zero value is empty.
type History[T any] struct {
	mu     sync.Mutex
	events []T
	grown  chan struct{} // closed by the next Add; nil while nobody waits
}

// Add never waits for a follower.
func (h *History[T]) Add(event T) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.events = append(h.events, event)
	if h.grown != nil {
		close(h.grown)
		h.grown = nil
	}
}

// Len is the index that the next event will have.
func (h *History[T]) Len() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.events)
}

// Follow delivers the events from an index on, until ctx ends.
func (h *History[T]) Follow(ctx context.Context, next int, deliver func(T)) {
	for {
		events, grown := h.since(next)
		for _, event := range events {
			deliver(event)
		}
		next += len(events)
		select {
		case <-grown:
		case <-ctx.Done():
			return
		}
	}
}

func (h *History[T]) since(index int) (events []T, grown <-chan struct{}) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.grown == nil {
		h.grown = make(chan struct{})
	}
	return h.events[min(index, len(h.events)):], h.grown
}
