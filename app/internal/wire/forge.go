package wire

import "context"

type forgeParts struct{}

func (r *Runtime) addForges(context.Context, *Service) error { return nil }
