package capped

import (
	"sync"

	"postern.dev/postern/internal/fault"
)

// children is the memory that each running child uses. They share one limit.
var children = usage{bytes: map[int]int64{}}

type usage struct {
	mutex sync.Mutex
	bytes map[int]int64
}

// record notes a child's size, and returns an error if that child must stop. When they are over the limit together
// the largest stops, so a small render never fails for its neighbour's appetite.
func (u *usage) record(pid int, size, limit int64) error {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	u.bytes[pid] = size

	var total, largest int64
	for _, used := range u.bytes {
		total += used
		largest = max(largest, used)
	}
	switch {
	case size > limit:
		return fault.TooLarge.Errorf("it needs more than %d MiB of memory to render", limit>>20)
	case total > limit && size == largest:
		return fault.Overloaded.Errorf("the renders that are running need more than %d MiB of memory, and this is the largest; try again",
			limit>>20)
	}
	return nil
}

func (u *usage) forget(pid int) {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	delete(u.bytes, pid)
}
