package wire

import (
	"context"

	"postern.dev/postern/functions"
	"postern.dev/postern/functions/console"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/identity"
	"postern.dev/postern/policies/load"
)

// consoleOf gives the console builders and not parts, so that each is built when a page first shows it.
func consoleOf(p *Process, admission *Admission, previews *Previews, authority builder[*identity.Authority]) builder[functions.Function] {
	options := console.Options{
		Module: p.Config.Name, Version: p.Version, URL: p.Config.ConsoleURL, Log: p.Log, Now: p.Now,
		MayProvision: p.serves("provision"), MayTearDown: p.serves("teardown"), Admits: p.serves("mutate", "validate"),
		Decisions: admission.decisions(), AsksReplicas: !p.Config.MonitorToken.IsZero(),
		Evaluator: admission.Evaluator,
		Sources:   from(admission.policies, func(loader *load.Loader) []load.SourceStatus { return loader.Status().Sources }),
		Environments: func(ctx context.Context) (console.Environments, error) {
			if !p.serves("status") {
				return nil, fault.NotFound.Errorf("This gateway does not serve status, so it has no environments to show.")
			}
			return previews.environments(ctx)
		},
	}
	if !p.Config.APIToken.IsZero() {
		options.Tokens = func(ctx context.Context) ([]string, error) { return p.Secrets.Values(ctx, p.Config.APIToken) }
	}
	if p.Config.Audit.Interval.Duration > 0 {
		options.Audit = admission.lastAudit
	}
	return from(authority, func(built *identity.Authority) functions.Function {
		options.Authority = built
		return console.New(options)
	})
}
