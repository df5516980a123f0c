package config

// Environment is what provision may make.
type Environment struct{}

func (c *Config) validateEnvironment() error { return nil }
