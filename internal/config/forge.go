package config

// Forge is where pull requests come from.
type Forge struct{}

func (c *Config) validateForge() error { return nil }
