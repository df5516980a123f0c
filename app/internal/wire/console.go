package wire

import (
	"context"

	"postern.dev/postern/functions/console"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/policies"
)

func (r *Runtime) addConsole(_ context.Context, s *Service) error {
	options := console.Options{
		Module: r.Config.Name, Version: r.Version, Log: r.Log, Now: r.Now,
		MayExtend: r.Serves("provision"), MayTearDown: r.Serves("teardown"),
		Evaluator: r.Evaluator,
		Environments: func(ctx context.Context) (console.Environments, error) {
			if !r.Serves("status") {
				return nil, fault.NotFound.Errorf("This gateway does not serve status, so it has no environments to show.")
			}
			return r.Environments(ctx)
		},
		Sources: func(ctx context.Context) ([]policies.SourceStatus, error) {
			loader, err := r.Policies(ctx)
			if err != nil {
				return nil, err
			}
			return loader.Status().Sources, nil
		},
	}
	if token := r.Config.APIToken; !token.IsZero() {
		options.Tokens = func(ctx context.Context) ([]string, error) { return r.Secrets.Values(ctx, token) }
	}
	s.Add(console.New(options))
	return nil
}
