package wire

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"postern.dev/postern/functions"
	"postern.dev/postern/functions/doctor"
	"postern.dev/postern/functions/events"
	"postern.dev/postern/internal/config/secret"
	"postern.dev/postern/internal/preview/forge"
)

type forgeParts struct {
	forges lazy[map[string]*forge.Client]
}

// Forges has a client for each entry of forges.
func (r *Runtime) Forges(ctx context.Context) (map[string]*forge.Client, error) {
	return r.forges.get(ctx, func(context.Context) (clients map[string]*forge.Client, err error) {
		clients = map[string]*forge.Client{}
		for name, settings := range r.Config.Forges {
			if clients[name], err = forge.New(name, settings, forge.Options{Secrets: r.Secrets, UserAgent: "postern/" + r.Version, Now: r.Now}); err != nil {
				return nil, err
			}
		}
		return clients, nil
	})
}

// namedForge relies on the configuration, which has checked every name that a blueprint gives.
func (r *Runtime) namedForge(ctx context.Context, name string) (*forge.Client, error) {
	clients, err := r.Forges(ctx)
	return clients[name], err
}

func (r *Runtime) addForges(ctx context.Context, s *Service) error {
	if !s.Wants("events") && (!r.Serves("events") || !s.Wants("tick", "doctor")) {
		return nil
	}
	driver, err := r.pullRequestDriver(ctx)
	if err != nil {
		return err
	}
	s.Add(events.New(driver))
	if len(r.Config.Forges) > 0 {
		s.Chores = append(s.Chores, functions.Chore{Name: "pull-requests", Run: driver.Tick})
		s.Loops = append(s.Loops, driver.Run)
		s.Diagnostics = append(s.Diagnostics, r.forgeDiagnostics()...)
	}
	return nil
}

func (r *Runtime) pullRequestDriver(ctx context.Context) (*events.Driver, error) {
	forges, err := r.Forges(ctx)
	if err != nil {
		return nil, err
	}
	kube, err := r.Kube(ctx)
	if err != nil {
		return nil, err
	}
	environments, err := r.Environments(ctx)
	if err != nil {
		return nil, err
	}
	return events.NewDriver(events.Options{
		Module: r.Config.Name, Kube: kube, Environments: environments, Forges: forges, Blueprints: r.Config.Blueprints,
		PolicyRevision: r.servingRevision, SweepInterval: r.Config.SweepInterval.Duration, Log: r.Log, Now: r.Now,
	}), nil
}

func (r *Runtime) servingRevision(ctx context.Context) (string, error) {
	evaluator, err := r.Evaluator(ctx)
	if err != nil {
		return "", err
	}
	return evaluator.Policies(ctx).Revision, nil
}

func (r *Runtime) forgeDiagnostics() (checks []doctor.Check) {
	for _, name := range slices.Sorted(maps.Keys(r.Config.Forges)) {
		checks = append(checks, r.webhookSecretCheck(name, r.Config.Forges[name].Secret))
	}
	var reached [][2]string
	for _, name := range slices.Sorted(maps.Keys(r.Config.Blueprints)) {
		recipe := r.Config.Blueprints[name]
		if pair := [2]string{recipe.Forge, recipe.Repo}; recipe.Forge != "" && !slices.Contains(reached, pair) {
			reached, checks = append(reached, pair), append(checks, r.repoCheck(recipe.Forge, recipe.Repo))
		}
	}
	return checks
}

func (r *Runtime) webhookSecretCheck(name string, ref secret.Ref) doctor.Check {
	return doctor.Check{Name: "webhook secret of forge " + name, Run: func(ctx context.Context) (string, error) {
		if ref.IsZero() {
			return "there is none, so only the sweep finds pull requests", nil
		}
		_, err := r.Secrets.Values(ctx, ref)
		return "read from " + ref.String(), err
	}}
}

func (r *Runtime) repoCheck(name, repo string) doctor.Check {
	return doctor.Check{Name: repo + " on forge " + name, Run: func(ctx context.Context) (string, error) {
		client, err := r.namedForge(ctx, name)
		if err != nil {
			return "", err
		}
		login, open, err := client.Probe(ctx, repo)
		return fmt.Sprintf("signed in as %s; open pull requests: %d", login, open), err
	}}
}
