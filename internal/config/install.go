package config

// Install is what the generated manifests hold.
type Install struct{}

func (c *Config) validateInstall() error { return nil }
