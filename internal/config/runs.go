package config

// Runs is the pods that jobs are sent to.
type Runs struct{}

func (c *Config) validateRuns() error { return nil }
