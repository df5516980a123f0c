// Package config is postern.yaml, and the flags and POSTERN_* variables that
// override it. Start at [Config], whose areas have a file each, and at [Load].
//
// A field with a help tag is a setting. Its key, flag and variable all follow
// from its JSON path: tls.clientCA is --tls-client-ca and POSTERN_TLS_CLIENT_CA.
// A setting is a string, bool, int, []string, metav1.Duration or secret.Ref.
// Any other field is read from the file alone.
// These tags apply:
//
//	help     what the setting does; a word such as FILE or URL in it names the flag's argument
//	default  its value when nothing sets it, written as on the command line
//	enum     the values that it may have, between commas
//	flag     a name for the flag, and so for the variable, in place of the derived one
//	path     "true" if a relative path in the file counts from the file's folder (on any field)
//	doc      what a file-only field does
package config

import (
	"errors"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/identity"
)

// FormatVersion is the newest version of postern.yaml that this build reads.
const FormatVersion = 1

// Config is the effective configuration. Each embedded struct is an area,
// whose flags a command can take all at once.
type Config struct {
	Version int `json:"version" doc:"The format of this file: 1"`
	Core
	Cluster
	Client
	Server
	Access
	Policy
	Capability
	Environment
	Runs
	Forge
	Install
}

// Validate reports everything that is wrong across settings, all at once.
func (c *Config) Validate() error {
	var p fault.Problems
	c.validateCore(&p)
	c.validateServer(&p)
	p.Add("", identity.Config(c.Access).Validate(c.ConsoleURL))
	c.validatePolicy(&p)
	c.validateAudit(&p)
	c.validateCapability(&p)
	c.validateEnvironment(&p)
	p.Add("", c.Runners.Validate())
	c.validateForge(&p)
	c.validateInstall(&p)
	return fault.Invalid.Wrap(errors.Join(p...))
}
