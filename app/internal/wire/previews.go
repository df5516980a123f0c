package wire

import (
	"context"
	"maps"
	"slices"

	"postern.dev/postern/functions"
	"postern.dev/postern/functions/events"
	"postern.dev/postern/functions/status"
	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/forge"
	"postern.dev/postern/internal/preview/forge/manifests"
	"postern.dev/postern/internal/preview/source/chartrepo"
	"postern.dev/postern/internal/preview/stack"
	"postern.dev/postern/policies"
)

// Previews are the parts that give pull requests their environments.
type Previews struct {
	process     *Process
	connections *Connections
	admission   *Admission

	environments builder[*preview.Manager]
	forges       builder[map[string]*forge.Client]
	// driver turns the forges' pull requests into provisions and teardowns.
	driver builder[*events.Driver]
}

func newPreviews(process *Process, connections *Connections, admission *Admission) *Previews {
	p := &Previews{process: process, connections: connections, admission: admission}
	p.environments = once(with(connections.home, p.newManager))
	p.forges = once(p.newForges)
	p.driver = once(with(p.environments, p.newDriver))
	return p
}

func (p *Previews) newManager(_ context.Context, home cluster) (*preview.Manager, error) {
	module, settings := p.process.Config.Name, p.process.Config.Environment
	grant, err := settings.Grant()
	if err != nil {
		return nil, fault.Invalid.Wrap(err)
	}

	stacks := stack.NewRegistry(stack.Options{
		Module: module, Home: home.client, Cluster: p.connections.cluster,
		Grant: grant, Timeout: settings.StackTimeout.Duration, Now: p.process.Now,
	})
	return preview.NewManager(preview.Options{
		Module: module, Home: home.client, Cluster: p.connections.cluster, Clusters: slices.Sorted(maps.Keys(settings.Clusters)),
		Grant: grant, Stacks: stacks, Blueprints: settings.AllBlueprints(), Fetcher: manifests.Fetcher(p.forge), Policies: p.policiesFor,
		Charts:       &chartrepo.Fetcher{Secrets: p.process.Secrets},
		WaitingPage:  p.findWaitingPage,
		AuditLog:     p.process.auditLog(),
		ReadyTimeout: settings.ReadyTimeout.Duration, Cache: home.cache, StatusMaxAge: settings.StatusMaxAge.Duration, Now: p.process.Now,
	}), nil
}

// policiesFor gives the evaluator that judges a plan, and the data of the cluster that the plan is for.
func (p *Previews) policiesFor(ctx context.Context, cluster string) (*admission.Evaluator, policies.Cluster, error) {
	evaluator, err := p.admission.Evaluator(ctx)
	if err != nil {
		return nil, nil, err
	}
	data, err := p.admission.clusterData(ctx, cluster)
	return evaluator, data, err
}

func (p *Previews) newForges(context.Context) (map[string]*forge.Client, error) {
	options := forge.Options{Secrets: p.process.Secrets, UserAgent: "postern/" + p.process.Version, Now: p.process.Now}
	clients := map[string]*forge.Client{}
	for name, settings := range p.process.Config.Forges {
		client, err := forge.New(name, settings, options)
		if err != nil {
			return nil, err
		}
		clients[name] = client
	}
	return clients, nil
}

// forge gives a blueprint's forge. The configuration has checked that there is one of that name.
func (p *Previews) forge(ctx context.Context, name string) (*forge.Client, error) {
	clients, err := p.forges(ctx)
	return clients[name], err
}

func (p *Previews) newDriver(ctx context.Context, environments *preview.Manager) (*events.Driver, error) {
	forges, err := p.forges(ctx)
	if err != nil {
		return nil, err
	}
	client, err := p.connections.Kube(ctx)
	if err != nil {
		return nil, err
	}

	settings := p.process.Config
	return events.NewDriver(events.Options{
		Module: settings.Name, Kube: client, Environments: environments, Forges: forges, Blueprints: settings.Blueprints,
		PolicyRevision: with(p.admission.Evaluator, policyRevision), SweepInterval: settings.SweepInterval.Duration,
		ConsoleURL: settings.ConsoleURL, ReadOnly: p.process.readOnlyForges,
		Log: p.process.Log, Now: p.process.Now,
	}), nil
}

func policyRevision(ctx context.Context, evaluator *admission.Evaluator) (string, error) {
	return evaluator.Policies(ctx).Revision, nil
}

func (p *Previews) statusFunction(environments *preview.Manager) functions.Function {
	return status.New(environments, p.process.Mode == Server)
}

func pullRequestWorker(driver *events.Driver) worker { return worker{run: driver.Run} }
