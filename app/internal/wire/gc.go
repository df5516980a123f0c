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

// Reviews make much garbage and keep little, so with a small heap Go's default collects hundreds
// of times a second. A fixed, higher target would instead multiply a large inventory.
const (
	gcHeadroom   = 16 << 20
	maxGCPercent = 400
)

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

// gcWorker lets the heap grow by gcHeadroom between collections, or by its own size if that is more,
// until the process closes. It does nothing if GOGC is set.
func (a *Admission) gcWorker(context.Context) (worker, error) {
	if os.Getenv("GOGC") == "" {
		tuner := new(gcTuner)
		tuner.tune()
		a.process.onClose(tuner.stop)
	}
	return worker{}, nil
}

type gcTuner struct {
	mutex   sync.Mutex
	stopped bool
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
	percent := 100 * gcHeadroom / (live[0].Value.Uint64() + 1)
	debug.SetGCPercent(int(min(max(percent, 100), maxGCPercent)))
	runtime.AddCleanup(new(*byte), (*gcTuner).tune, t) // nothing refers to this object, so the next collection frees it
}

func (t *gcTuner) stop() error {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.stopped = true
	debug.SetGCPercent(100)
	return nil
}
