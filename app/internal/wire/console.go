package wire

import "context"

func (r *Runtime) addConsole(context.Context, *Service) error { return nil }
