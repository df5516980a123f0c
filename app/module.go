package app

import (
	"postern.dev/postern/app/internal/wire"
	"postern.dev/postern/capability"
)

// A Module is what a main adds to Postern. Its zero value is plain Postern.
type Module struct {
	// Name scopes namespaces, webhooks, RBAC, ownership and Redis keys, unless
	// the configuration gives another. The default is "postern".
	Name string
	// Capabilities mutate in this order, in one chain with the policies.
	Capabilities []*capability.Capability
	// IgnoredNamespaces are never judged, mutated or reconciled; * matches any
	// text. The configuration can add to them.
	IgnoredNamespaces []string
	// OnError is the error mode of the capabilities that choose none, unless the
	// configuration gives another. The default is [capability.Reject].
	OnError capability.ErrorMode
	// Hooks run before and after each admission request.
	Hooks capability.Hooks
}

func (m Module) wired() wire.Module {
	return wire.Module{Capabilities: m.Capabilities, IgnoredNamespaces: m.IgnoredNamespaces, OnError: m.OnError, Hooks: m.Hooks}
}
