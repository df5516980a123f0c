package memory

import (
	"context"
	"slices"
	"sync"

	"postern.dev/postern/internal/fault"
)

// A Budget shares bytes among calls. A call that needs more than the whole budget gets it when it is alone,
// so what one call may need is for its own limits to bound.
type Budget struct {
	size, free int64

	mutex sync.Mutex
	used  int64
	// holders are the leases that count against the budget, oldest first.
	holders []*Lease
	// released is closed and replaced when a lease ends.
	released chan struct{}
}

// NewBudget makes a budget in which a call that stays within free bytes is not counted, and so never waits.
func NewBudget(size, free int64) *Budget {
	return &Budget{size: size, free: free, released: make(chan struct{})}
}

// A Lease is what one call has of a budget.
type Lease struct {
	budget          *Budget
	wanted, counted int64
}

// Lease begins an empty lease, which must be released.
func (b *Budget) Lease() *Lease { return &Lease{budget: b} }

// TryGrow adds to the lease if there is room now.
func (l *Lease) TryGrow(bytes int64) bool {
	l.budget.mutex.Lock()
	defer l.budget.mutex.Unlock()
	return l.take(bytes)
}

func (l *Lease) take(bytes int64) bool {
	b := l.budget
	wanted := l.wanted + bytes
	if wanted > b.free {
		others := b.used - l.counted
		if others > 0 && others+wanted > b.size {
			return false
		}
		if l.counted == 0 {
			b.holders = append(b.holders, l)
		}
		b.used, l.counted = others+wanted, wanted
	}
	l.wanted = wanted
	return true
}

// Grow adds to the lease, and waits for room until ctx ends. Of the calls that already hold a part, only the oldest
// waits: they would otherwise wait for each other. Its error is fault.Overloaded.
func (l *Lease) Grow(ctx context.Context, bytes int64) error {
	b := l.budget
	for ctx.Err() == nil {
		b.mutex.Lock()
		taken := l.take(bytes)
		mayWait := l.counted == 0 || b.holders[0] == l
		released := b.released
		b.mutex.Unlock()

		if taken {
			return nil
		}
		if !mayWait {
			break
		}
		select {
		case <-released:
		case <-ctx.Done():
		}
	}
	return fault.Overloaded.Errorf("other large calls are using the %d MiB of memory that there is for them; try again", b.size>>20)
}

// Release gives everything back.
func (l *Lease) Release() {
	b := l.budget
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if l.counted > 0 {
		b.used -= l.counted
		b.holders = slices.DeleteFunc(b.holders, func(other *Lease) bool { return other == l })
		close(b.released)
		b.released = make(chan struct{})
	}
	l.wanted, l.counted = 0, 0
}

type leaseKey struct{}

// Attach gives a context a lease for [Reserve], unless it has one.
func (b *Budget) Attach(ctx context.Context) (_ context.Context, release func()) {
	if ctx.Value(leaseKey{}) != nil {
		return ctx, func() {}
	}
	lease := b.Lease()
	return context.WithValue(ctx, leaseKey{}, lease), lease.Release
}

// Reserve grows the context's lease. Without one there is no budget, and it does nothing.
func Reserve(ctx context.Context, bytes int64) error {
	lease, attached := ctx.Value(leaseKey{}).(*Lease)
	if !attached || lease.TryGrow(bytes) {
		return nil
	}
	return lease.Grow(ctx, bytes)
}
