package policies

import (
	"path/filepath"
	"sync"
)

// A Place is where an expression, or the head of a rule, starts.
type Place struct {
	File         string
	Line, Column int
}

// Coverage records which places in the policies some test has reached. Its methods may be called on nil, and concurrently.
type Coverage struct {
	mutex             sync.Mutex
	declared, reached map[Place]bool
}

// NewCoverage starts with no places.
func NewCoverage() *Coverage { return &Coverage{declared: map[Place]bool{}, reached: map[Place]bool{}} }

// Declare adds places that the tests should reach.
func (c *Coverage) Declare(places ...Place) {
	if c != nil {
		c.mark(c.declared, places...)
	}
}

// DeclarePolicies adds the places of some policies.
func (c *Coverage) DeclarePolicies(all []*Policy) {
	for _, policy := range all {
		if c != nil && policy.Places != nil {
			c.Declare(policy.Places()...)
		}
	}
}

// Reach records that a test came to a place.
func (c *Coverage) Reach(place Place) {
	if c != nil {
		c.mark(c.reached, place)
	}
}

func (c *Coverage) mark(set map[Place]bool, places ...Place) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, place := range places {
		place.File = filepath.Clean(place.File) // tests spell one file's path in several ways
		set[place] = true
	}
}

// Lines says, by file and line, whether every place that was declared there has been reached.
func (c *Coverage) Lines() map[string]map[int]bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	files := map[string]map[int]bool{}
	for place := range c.declared {
		if files[place.File] == nil {
			files[place.File] = map[int]bool{}
		}
		covered, known := files[place.File][place.Line]
		files[place.File][place.Line] = c.reached[place] && (covered || !known)
	}
	return files
}
