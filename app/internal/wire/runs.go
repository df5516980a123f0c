package wire

import (
	"context"

	"postern.dev/postern/functions/doctor"
	"postern.dev/postern/functions/runs"
	"postern.dev/postern/internal/runner"
)

func (r *Runtime) addRuns(ctx context.Context, s *Service) error {
	client, err := r.Kube(ctx)
	if err != nil {
		return err
	}
	pool := runner.Pool{Client: client, Module: r.Config.Name, Runners: r.Config.Runners, Now: r.Now}
	s.Add(runs.New(pool))
	if !r.Serves("runs") || len(pool.Runners) == 0 {
		return nil
	}
	s.Chores = append(s.Chores, runs.Chore(pool))
	for _, namespace := range pool.Runners.Namespaces() {
		for _, rule := range runner.Rules() {
			permission := doctor.Permission{Verbs: rule.Verbs, Resource: rule.Resources[0], Namespace: namespace}
			s.Diagnostics = append(s.Diagnostics, doctor.Permitted(client, permission))
		}
	}
	for _, name := range pool.Runners.Names() {
		s.Diagnostics = append(s.Diagnostics, doctor.Check{Name: "runner " + name, Run: func(ctx context.Context) (string, error) {
			return "its pod would be admitted to " + pool.Runners[name].Namespace, pool.Rehearse(ctx, name)
		}})
	}
	return nil
}
