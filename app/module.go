package app

import "postern.dev/postern/app/internal/wire"

// A Module is what a main adds to Postern. Its zero value is plain Postern.
type Module struct {
	// Name scopes namespaces, webhooks, RBAC, ownership and Redis keys, unless
	// the configuration gives another. The default is "postern".
	Name string
}

func (m Module) wired() wire.Module { return wire.Module{} }
