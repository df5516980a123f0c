package wire

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

// Reviews make much garbage and keep little, so with a small heap Go's default collects hundreds
// of times a second. A fixed, higher target would instead multiply a large inventory.
const (
	gcHeadroom   = 16 << 20
	maxGCPercent = 400
)

// relaxGC lets the heap grow by gcHeadroom between collections, or by its own size if that is more.
// It leaves GOGC alone if that is set. The function that it returns restores the default.
func relaxGC() (restore func() error) {
	if os.Getenv("GOGC") != "" {
		return func() error { return nil }
	}
	tuner := new(gcTuner)
	tuner.tune()
	return tuner.stop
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
	debug.SetGCPercent(int(min(max(100*gcHeadroom/(live[0].Value.Uint64()+1), 100), maxGCPercent)))
	runtime.AddCleanup(new(*byte), (*gcTuner).tune, t)
}

func (t *gcTuner) stop() error {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.stopped = true
	debug.SetGCPercent(100)
	return nil
}
