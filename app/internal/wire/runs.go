package wire

import "context"

func (r *Runtime) addRuns(context.Context, *Service) error { return nil }
