// Package rego runs Rego on OPA. [Dialect] finds the packages that define deny, warn or patch, and
// [Engine.CompileTemplate] compiles the Rego that another format embeds. Both yield a [Program]:
// start reading at its Run.
package rego

import (
	"sync"

	"postern.dev/postern/policies"
	"postern.dev/postern/policies/rego/internal/reads"
)

// An Engine holds what the programs of one dialect share: limits, remembered results, and one conversion of each input.
type Engine struct {
	limits policies.Limits
	memo   *memo

	// mutex guards reads while programs are compiled. After that it does not change.
	mutex sync.Mutex
	// reads is what any of the programs reads of its input.
	reads reads.Shape
}

// NewEngine gives an engine with no programs.
func NewEngine(limits policies.Limits) *Engine { return &Engine{limits: limits, memo: newMemo()} }

func (e *Engine) addReads(shape *reads.Shape) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	e.reads.Add(shape)
}
