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
		all = append(all, kept.decisions...)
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

func (n *notable) add(next Notable) {
	verdict := next.Verdict()
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if n.byVerdict == nil {
		n.byVerdict = map[string]notableQueue{}
	}

	queue := n.byVerdict[verdict]
	queue.decisions, queue.bytes = append(queue.decisions, next), queue.bytes+next.keptSize()
	for len(queue.decisions) > keptPerVerdict || len(queue.decisions) > 1 && queue.bytes > keptBytesPerVerdict {
		queue.bytes -= queue.decisions[0].keptSize()
		queue.decisions = slices.Delete(queue.decisions, 0, 1)
	}
	n.byVerdict[verdict] = queue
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
	return slices.Clone(text)
}
