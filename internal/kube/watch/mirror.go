package watch

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"postern.dev/postern/kubeclient"
)

// A Mirror is a collection kept in memory by a watch. Its objects are shared: copy before editing.
type Mirror[T metav1.Object] struct {
	collection kubeclient.Collection[T]
	options    Options
	synced     chan struct{}

	mu           sync.RWMutex
	objects      map[types.NamespacedName]T
	revision     uint64
	failure      error
	failingSince time.Time
}

// NewMirror makes an empty mirror, which Run fills.
func NewMirror[T metav1.Object](collection kubeclient.Collection[T], options Options) *Mirror[T] {
	return &Mirror[T]{collection: collection, options: options, synced: make(chan struct{}), objects: map[types.NamespacedName]T{}}
}

// Run keeps the mirror fresh until ctx ends. Call it once.
func (m *Mirror[T]) Run(ctx context.Context) error {
	options := m.options
	options.Observe = m.observe
	return Follow(ctx, m.collection, options, m.change)
}

// Synced is closed once the first list is in.
func (m *Mirror[T]) Synced() <-chan struct{} { return m.synced }

// Get finds one object. A miss may only mean that the object is very new.
func (m *Mirror[T]) Get(namespace, name string) (T, bool) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	object, found := m.objects[types.NamespacedName{Namespace: namespace, Name: name}]
	return object, found
}

// List gives every object, by namespace and name.
func (m *Mirror[T]) List() []T {
	m.mu.RLock()
	objects := slices.Collect(maps.Values(m.objects))
	m.mu.RUnlock()
	slices.SortFunc(objects, func(a, b T) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return objects
}

// Revision grows with each change, so that what is derived from the mirror can be kept until then.
func (m *Mirror[T]) Revision() uint64 {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.revision
}

// Err says why the mirror cannot be trusted: it has not synced, or its watch
// has been failing for longer than tolerated.
func (m *Mirror[T]) Err(tolerated time.Duration) error {
	m.mu.RLock()
	defer m.mu.RUnlock()
	plural := m.collection.Resource().Plural
	select {
	case <-m.synced:
	default:
		if m.failure != nil {
			return fmt.Errorf("cannot list %s: %w", plural, m.failure)
		}
		return fmt.Errorf("%s have not been listed yet", plural)
	}
	if age := time.Since(m.failingSince); m.failure != nil && age >= tolerated {
		return fmt.Errorf("the watch on %s has been failing for %s: %w", plural, age.Round(time.Second), m.failure)
	}
	return nil
}

func (m *Mirror[T]) change(change Change[T]) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.revision++
	if change.Type == Deleted {
		delete(m.objects, keyOf(change.Object))
	} else {
		m.objects[keyOf(change.Object)] = change.Object
	}
}

func (m *Mirror[T]) observe(state State, err error) {
	m.mu.Lock()
	if err != nil && m.failure == nil {
		m.failingSince = time.Now()
	}
	m.failure = err
	m.mu.Unlock()
	if state == Listed {
		close(m.synced)
	}
	if m.options.Observe != nil {
		m.options.Observe(state, err)
	}
}
