package wire

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"

	"postern.dev/postern/internal/config/memory"
)

// A headroom is how far a small heap may grow between collections. Reviews make much garbage and keep little, so it is what
// trades memory for CPU. A fixed GOGC would be too low for a few policies, or too high for a large inventory.
const (
	// startHeadroom lets a usual set of policies be compiled with one collection. Lambda keeps it, since its memory is paid for anyway.
	startHeadroom  = 14 << 20
	serverHeadroom = 5 << 20
)

// smallestHeap is the size that Go applies its percentage to, if less is live.
const smallestHeap = 4 << 20

// memoryWorker sets Go's soft limit. A process that renders manifests leaves room for Helm and Kustomize.
func memoryWorker(renders bool) builder[worker] {
	return func(context.Context) (worker, error) {
		var forChildren int64
		if renders {
			forChildren = memory.ForRenders()
		}
		memory.SetSoftLimit(forChildren)
		return worker{}, nil
	}
}

// gcWorker sets how far the heap may grow between collections, until the process closes. It does nothing if GOGC is set.
func (a *Admission) gcWorker(context.Context) (worker, error) {
	if os.Getenv("GOGC") != "" {
		return worker{}, nil
	}
	tuner := &gcTuner{headroom: startHeadroom}
	tuner.tune()
	a.process.onClose(tuner.stop)
	return worker{run: tuner.endStart}, nil
}

// gcPercent lets a heap grow by the headroom. A large one may nearly double, as it would by Go's default.
func gcPercent(live, headroom int64) int {
	growth := max(headroom, live-2*serverHeadroom)
	return int(100 * growth / max(live, smallestHeap))
}

type gcTuner struct {
	mutex    sync.Mutex
	headroom int64
	stopped  bool
}

// tune sets the target, and arranges to be called again after the next collection.
func (t *gcTuner) tune() {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.stopped {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(gcPercent(int64(live[0].Value.Uint64()), t.headroom))
	runtime.AddCleanup(new(*byte), (*gcTuner).tune, t) // nothing refers to this object, so the next collection frees it
}

// endStart collects what compiling left behind, so that the first reviews reuse that memory and take no more.
func (t *gcTuner) endStart(context.Context) error {
	t.mutex.Lock()
	t.headroom = serverHeadroom
	t.mutex.Unlock()
	runtime.GC()
	return nil
}

func (t *gcTuner) stop() error {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.stopped = true
	debug.SetGCPercent(100)
	return nil
}
