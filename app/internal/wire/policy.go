package wire

import "context"

type policyParts struct{}

func (r *Runtime) addPolicy(context.Context, *Service) error { return nil }
