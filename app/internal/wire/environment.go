package wire

import "context"

type environmentParts struct{}

func (r *Runtime) addEnvironments(context.Context, *Service) error { return nil }
