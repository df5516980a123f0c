// Package rego runs Rego on OPA. [Dialect] finds the packages that are policies, and
// [Engine.CompileTemplate] compiles the Rego that another format embeds. Both yield a [Program]:
// start reading at its Run. What spares OPA work, and why that is sound, is in shortcuts.go.
package rego

import "postern.dev/postern/policies"

// An Engine holds what the programs of one dialect share: their settings, and the room for remembered results.
type Engine struct {
	settings   policies.Settings
	memoBudget memoBudget
	// external is nil but in an engine for templates.
	external ExternalFunc
}

// NewEngine gives an engine with no programs.
func NewEngine(settings policies.Settings) *Engine {
	return &Engine{settings: settings}
}
