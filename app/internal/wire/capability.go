package wire

import "context"

// A Module is what a main adds to Postern.
type Module struct{}

type capabilityParts struct{}

func (r *Runtime) addCapabilities(context.Context, *Service) error { return nil }
