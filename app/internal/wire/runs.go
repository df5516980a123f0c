package wire

import (
	"context"

	"postern.dev/postern/functions/doctor"
	"postern.dev/postern/internal/runner"
)

func runnerPool(process *Process, home cluster) runner.Pool {
	return runner.Pool{Client: home.client, Module: process.Config.Name, Runners: process.Config.Runners, Now: process.Now}
}

func runnerChecks(pool runner.Pool) (checks []doctor.Check) {
	for _, namespace := range pool.Runners.Namespaces() {
		checks = append(checks, doctor.Permitted(pool.Client, namespace, runner.Rules()...)...)
	}
	for _, name := range pool.Runners.Names() {
		checks = append(checks, doctor.Check{Name: "runner " + name, Run: func(ctx context.Context) (string, error) {
			return "its pod would be admitted to " + pool.Runners[name].Namespace, pool.Rehearse(ctx, name)
		}})
	}
	return checks
}
