package config

import "postern.dev/postern/internal/runner"

// Runs is the pods that jobs are sent to.
type Runs struct {
	Runners runner.Runners `json:"runners,omitempty" doc:"The pods that runs get, by name; a job that names none uses default"`
}
