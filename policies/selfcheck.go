package policies

import (
	"math/rand/v2"
	"sync/atomic"
)

// A SelfCheck has the engines of one set compare a sample of their results with plain evaluation.
// After one mismatch they take no more shortcuts. A nil SelfCheck samples nothing.
type SelfCheck struct {
	// OneIn is how many results there are for each that is compared. Zero means that none is.
	OneIn int
	// Report hears of each comparison. Rule names what was evaluated, and uid the review.
	Report func(rule, uid string, matched bool)

	failed atomic.Bool
}

// Due reports whether to compare the result at hand.
func (c *SelfCheck) Due() bool { return c != nil && c.OneIn > 0 && rand.IntN(c.OneIn) == 0 }

// Record takes the outcome of a comparison.
func (c *SelfCheck) Record(rule, uid string, matched bool) {
	if !matched {
		c.failed.Store(true)
	}
	c.Report(rule, uid, matched)
}

// Failed reports whether there has been a mismatch.
func (c *SelfCheck) Failed() bool { return c != nil && c.failed.Load() }
