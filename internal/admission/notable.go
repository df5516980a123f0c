package admission

import (
	"slices"
	"sync"

	"postern.dev/postern/policies"
)

// What is kept of each verdict. The newest decision is kept whatever its size.
const (
	keptPerVerdict      = 100
	keptBytesPerVerdict = 2 << 20
	maxKeptReviewBytes  = 128 << 10
)

// A Notable decision has a finding, a patch or an excuse.
type Notable struct {
	*Decision
	// Review is for [Evaluator.Explain]. It is nil if it held a Secret, or was too large.
	Review []byte
}

func (n Notable) keptSize() int { return n.Size() + len(n.Review) }

// Notable gives the latest of each verdict, in no order. There are none without [Options.KeepNotable].
func (e *Evaluator) Notable() (all []Notable) {
	e.notable.mutex.Lock()
	defer e.notable.mutex.Unlock()
	for _, kept := range e.notable.byVerdict {
		for _, one := range kept.decisions {
			all = append(all, Notable{one.Decision, slices.Clone(one.Review)}) // a later review will reuse the queue's copy
		}
	}
	return all
}

func (d *Decision) isNotable() bool { return len(d.Findings)+len(d.Patch)+len(d.Excused) > 0 }

// notable has a queue for each verdict, so that a rollout of mutated pods cannot push a denial out.
type notable struct {
	mutex     sync.Mutex
	byVerdict map[string]notableQueue
}

type notableQueue struct {
	decisions []Notable
	bytes     int
}

// add keeps a copy of the review, if it can in the memory of the one that makes way.
func (n *notable) add(next Notable) {
	verdict, size := next.Verdict(), next.keptSize()
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if n.byVerdict == nil {
		n.byVerdict = map[string]notableQueue{}
	}

	queue := n.byVerdict[verdict]
	var spare []byte
	for len(queue.decisions) == keptPerVerdict || len(queue.decisions) > 0 && queue.bytes+size > keptBytesPerVerdict {
		oldest := queue.decisions[0]
		if cap(oldest.Review) <= 2*len(next.Review) {
			spare = oldest.Review[:0]
		}
		queue.bytes -= oldest.keptSize()
		queue.decisions = slices.Delete(queue.decisions, 0, 1)
	}
	next.Review = append(spare, next.Review...)
	n.byVerdict[verdict] = notableQueue{append(queue.decisions, next), queue.bytes + size}
}

// keptReview drops a Secret's review rather than mask it, since a masked one could be judged differently.
func keptReview(d *Decision, r *policies.Request) []byte {
	unjudged := len(d.Findings) > 0 && d.Findings[0].Policy == limitsPolicy
	if unjudged || isSecret(r) {
		return nil
	}
	text, err := r.Text()
	if err != nil || len(text) > maxKeptReviewBytes {
		return nil
	}
	return text
}
