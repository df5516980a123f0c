package config

// Policy is what admission judges by.
type Policy struct{}

func (c *Config) validatePolicy() error { return nil }
