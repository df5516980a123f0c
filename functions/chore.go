package functions

import "context"

// A Chore is one area's share of a tick: resuming, expiring, sweeping or firing.
type Chore struct {
	Name string
	// Run does what it can before ctx ends, and says what it did even when it also fails.
	Run func(context.Context) ([]Action, error)
}

// An Action is one thing that a chore did, or tried to do.
type Action struct {
	Subject string `json:"subject" doc:"What was acted on, such as an environment's id"`
	Action  string `json:"action" doc:"What was done, such as resumed or expired"`
	Error   string `json:"error,omitempty" doc:"Why it failed"`
}
