package functions

import (
	"context"

	"postern.dev/postern/internal/state"
)

// A Task is one domain's share of a tick, such as expiring environments or firing schedules.
type Task struct {
	Name string
	// Run does what it can before ctx ends, and says what it did even when it also fails.
	Run func(context.Context) ([]state.Action, error)
}

// Earlier names, kept only until their users have moved.
type (
	Chore  = Task
	Action = state.Action
)
