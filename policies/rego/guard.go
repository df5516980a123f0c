package rego

import (
	"context"
	"runtime"
	"time"

	"postern.dev/postern/internal/config/memory"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/policies"
)

const (
	// stepsPerCheck spares most steps a look at the clock.
	stepsPerCheck = 16
	// heapInterval is how long a policy runs before the heap is first measured, and between measurements.
	heapInterval = 5 * time.Millisecond
)

// A guard stops an evaluation that runs too long or makes the heap grow too far. OPA asks it
// before every step, so it needs no goroutine and no timer.
type guard struct {
	ctx      context.Context
	limits   policies.Limits
	started  time.Time
	steps    int
	measured time.Duration
	baseline uint64
	stopped  error
}

func newGuard(ctx context.Context, limits policies.Limits) *guard {
	return &guard{ctx: ctx, limits: limits, started: time.Now()}
}

// exclude stops counting time and memory until resume is called.
func (g *guard) exclude() (resume func()) {
	paused := time.Now()
	return func() { g.started, g.baseline = g.started.Add(time.Since(paused)), 0 }
}

func (g *guard) Cancel() { g.stopped = context.Canceled }

func (g *guard) Cancelled() bool {
	if g.stopped == nil && g.steps%stepsPerCheck == 0 {
		g.stopped = g.check()
	}
	g.steps++
	return g.stopped != nil
}

func (g *guard) check() error {
	if err := g.ctx.Err(); err != nil {
		return fault.Timeout.Errorf("stopped with the request: %w", err)
	}
	elapsed := time.Since(g.started)
	if elapsed > g.limits.Timeout {
		return fault.Timeout.Errorf("stopped after running for more than %s", g.limits.Timeout)
	}
	if elapsed-g.measured < heapInterval {
		return nil
	}
	g.measured = elapsed
	return g.checkHeap()
}

// checkHeap cannot tell whose the memory is, so it may also stop a slow policy that runs beside a greedy one.
func (g *guard) checkHeap() error {
	size := memory.HeapSize()
	if g.baseline == 0 || size < g.baseline {
		g.baseline = size
	}
	// The margin is for garbage, and keeps forced collections apart.
	if size-g.baseline < g.limits.Memory+g.limits.Memory/4 {
		return nil
	}
	runtime.GC()
	if memory.HeapSize() > g.baseline+g.limits.Memory {
		return fault.TooLarge.Errorf("stopped after using more than %d MiB", g.limits.Memory>>20)
	}
	return nil
}

// wasStopped reports whether an evaluation ended at a limit, which the same steps would reach again.
func wasStopped(err error) bool {
	kind := fault.KindOf(err)
	return kind == fault.Timeout || kind == fault.TooLarge
}
