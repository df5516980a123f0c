package admission

import (
	"context"
	"sync"
)

// How far back a console or a monitor can look. The newest decision is kept whatever its size.
const (
	keptDecisions = 256
	keptBytes     = 8 << 20
)

// A Page is some of this process's recent decisions, oldest first, with Secret data masked.
type Page struct {
	Decisions []*Decision `json:"decisions"`
	// Next is the cursor that goes on from here.
	Next uint64 `json:"next"`
	// Missed counts the decisions after the cursor that are no longer kept.
	Missed uint64 `json:"missed,omitempty"`
}

// Recent returns the decisions after a cursor. Zero asks for all that are kept.
func (e *Evaluator) Recent(cursor uint64) Page {
	e.recent.mutex.Lock()
	defer e.recent.mutex.Unlock()
	return e.recent.after(cursor)
}

// Follow is Recent, but waits until there is a decision or ctx ends. A slow follower misses decisions and delays none.
func (e *Evaluator) Follow(ctx context.Context, cursor uint64) Page {
	r := &e.recent
	r.mutex.Lock()
	if cursor != r.count {
		defer r.mutex.Unlock()
		return r.after(cursor)
	}
	if r.news == nil {
		r.news = make(chan struct{})
	}
	news := r.news
	r.mutex.Unlock()

	select {
	case <-news:
	case <-ctx.Done():
	}
	return e.Recent(cursor)
}

type recent struct {
	mutex sync.Mutex
	ring  [keptDecisions]*Decision
	// The ring holds the decisions numbered from oldest up to count, which take about this many bytes.
	oldest, count uint64
	bytes         int
	news          chan struct{} // made only while someone waits
}

func (r *recent) add(d *Decision) {
	size := d.Size()
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for r.oldest < r.count && (r.count-r.oldest == keptDecisions || r.bytes+size > keptBytes) {
		r.bytes -= r.ring[r.oldest%keptDecisions].Size()
		r.ring[r.oldest%keptDecisions] = nil
		r.oldest++
	}
	r.ring[r.count%keptDecisions] = d
	r.bytes += size
	r.count++
	if r.news != nil {
		close(r.news)
		r.news = nil
	}
}

func (r *recent) after(cursor uint64) Page {
	if cursor > r.count {
		cursor = 0 // the cursor came from another process
	}
	page := Page{Decisions: []*Decision{}, Next: r.count}
	first := max(cursor, r.oldest)
	if cursor > 0 {
		page.Missed = first - cursor
	}
	for i := first; i < r.count; i++ {
		page.Decisions = append(page.Decisions, r.ring[i%keptDecisions])
	}
	return page
}
