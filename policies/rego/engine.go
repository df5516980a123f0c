// Package rego runs Rego on OPA. [Dialect] finds the packages that define deny, warn or patch, and
// [Engine.CompileTemplate] compiles the Rego that another format embeds. Both yield a [Program]:
// start reading at its Run.
package rego

import "postern.dev/postern/policies"

// An Engine holds what the programs of one dialect share: their limits, and the room for remembered results.
type Engine struct {
	limits policies.Limits
	memo   *memo
}

// NewEngine gives an engine with no programs.
func NewEngine(limits policies.Limits) *Engine { return &Engine{limits: limits, memo: newMemo()} }
