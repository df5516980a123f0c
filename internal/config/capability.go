package config

// Capability tunes the capabilities written in Go.
type Capability struct{}

func (c *Config) validateCapability() error { return nil }
