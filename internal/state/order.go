package state

import "math/rand/v2"

// DueFirst orders a tick's work: what is due, and then the rest. Within each group the
// order is random, so that ticks that run out of time do not always neglect the same items.
func DueFirst[T any](items []T, isDue func(T) bool) []T {
	var due, others []T
	for _, index := range rand.Perm(len(items)) {
		if isDue(items[index]) {
			due = append(due, items[index])
		} else {
			others = append(others, items[index])
		}
	}
	return append(due, others...)
}
