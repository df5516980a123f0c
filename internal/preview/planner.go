package preview

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/typecheck"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/preview/source"
	"postern.dev/postern/internal/preview/source/chartrepo"
	"postern.dev/postern/internal/preview/stack"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/plan"
	"postern.dev/postern/policies"
)

// A planner turns a request into a [pendingPlan]. It does everything that can refuse a request, and writes nothing.
type planner struct {
	store      *store
	clusters   clusters
	stacks     *stack.Registry
	secrets    secretCopier
	blueprints func() map[string]blueprint.Blueprint
	linker     linker
	fetcher    Fetcher
	charts     *chartrepo.Fetcher
	policies   func(ctx context.Context, cluster string) (*admission.Evaluator, policies.Cluster, error)
	now        func() time.Time
}

// draft makes a plan that must still pass [planner.check].
func (p *planner) draft(ctx context.Context, request *checkedRequest) (_ *pendingPlan, _ *plan.Plan, err error) {
	// The record is read first, so that the commit notices a teardown that comes during any later step.
	base, err := p.store.get(ctx, request.identity.ID())
	if err != nil {
		return nil, nil, err
	}
	if base.Exists() && !request.identifies(base.Value) {
		return nil, nil, fault.Conflict.Errorf("the id %s is taken by another environment; give this one a key", base.Key)
	}
	pending := &pendingPlan{request: request, base: base, secrets: blueprint.Secrets{}}
	if err := pending.applyOverrides(); err != nil {
		return nil, nil, err
	}
	if pending.continues() {
		maps.Copy(pending.secrets, base.Value.Secrets)
	}
	defer func() { err = hideInError(pending.secrets, err) }()
	if pending.lastTeardown, err = p.store.lastTeardown(ctx, base); err != nil {
		return nil, nil, err
	}

	// Capacity comes before the fetch, or a queued pull request would be downloaded at every retry.
	if err := p.store.checkCapacity(ctx, pending); err != nil {
		return nil, nil, err
	}
	defer func() { request.fetched.Close() }()
	if err := request.fetch(ctx, p.fetcher); err != nil {
		return nil, nil, err
	}
	if err := p.link(ctx, pending); err != nil {
		return nil, nil, err
	}
	planned, err := p.render(ctx, pending)
	return pending, planned, err
}

// check refuses a drafted plan that the policies or the cluster would, and adds what people are told of it.
func (p *planner) check(ctx context.Context, pending *pendingPlan, planned *plan.Plan) (err error) {
	defer func() { err = hideInError(pending.secrets, err) }()
	if pending.warnings, err = p.checkPolicies(ctx, pending, planned); err != nil {
		return err
	}
	if err := checkFields(ctx, pending, planned); err != nil {
		return err
	}
	if err := checkNamespaceIsFree(ctx, pending); err != nil {
		return err
	}
	if pending.summary, err = p.summarize(ctx, pending, planned); err != nil {
		return err
	}
	if pending.copies, err = p.secrets.copies(ctx, pending.target.owner, pending.plan.Inventory.Items); err != nil {
		return err
	}
	return p.stacks.Check(ctx, p.stackRequest(pending))
}

// render decides where the environment goes, plans its manifests for that place, and puts both in pending.
func (p *planner) render(ctx context.Context, pending *pendingPlan) (*plan.Plan, error) {
	request := pending.request
	cluster, namespace, err := placement(request, pending.base)
	if err != nil {
		return nil, err
	}
	if pending.target, err = p.clusters.target(ctx, cluster, pending.base.Key); err != nil {
		return nil, request.configError(err)
	}
	variables, err := request.blueprint.Variables(request.identity, namespace)
	if err != nil {
		return nil, err
	}
	options, err := planOptions(ctx, request, pending.target, variables)
	if err != nil {
		return nil, err
	}
	charts := newChartEnvironment(p.store, pending, options)
	options.Variables.Secret = func(name string) (string, error) { return pending.secretVariable(ctx, charts, name) }

	reading := request.blueprint.SourceOptions(options.Variables)
	reading.Charts, reading.Environment = p.charts, charts
	planned, err := planManifests(ctx, request, reading, options, charts)
	if err != nil {
		return nil, cmp.Or(pending.secretsErr, err)
	}

	pending.rewrites = planned.Changes
	pending.plan = newStoredPlan(request, pending.target.owner, planned, variables.Values, charts.releases)
	pending.plan.Inventory.Secrets = pending.secrets
	if pending.plan.Inventory.Children, err = request.blueprint.ChildScope(variables); err != nil {
		return nil, err
	}
	pending.storeLinks()
	pending.plan.setRedeploys(pending.target.owner, pending.overrides.Redeploys)
	return planned, pending.encode(charts.releases)
}

// placement keeps a live environment where it is, even if its blueprint has changed since.
func placement(request *checkedRequest, base envRecord) (cluster, namespace string, err error) {
	if isLive(base) {
		return base.Value.Cluster, base.Value.Namespace, nil
	}
	namespace, err = request.blueprint.NamespaceFor(request.identity)
	return request.blueprint.Cluster, namespace, err
}

func planOptions(ctx context.Context, request *checkedRequest, at target, variables plan.Variables) (options plan.Options, err error) {
	options = request.blueprint.PlanOptions(variables)
	maps.Copy(options.Labels, at.owner.Labels)
	options.Scope = scopeIn(ctx, at.client)
	options.SharedNamespace = at.module.RegistryNamespace()
	if len(request.blueprint.Shared) > 0 {
		options.Shared, err = source.Read(ctx, request.blueprint.Shared, nil, source.Options{})
	}
	return options, request.configError(err)
}

func planManifests(
	ctx context.Context, request *checkedRequest, reading source.Options, options plan.Options, charts *chartEnvironment,
) (*plan.Plan, error) {
	objects, err := request.manifests(ctx, reading)
	if err != nil {
		return nil, err
	}
	if err := charts.chooseHooks(ctx, objects); err != nil {
		return nil, err
	}
	options.Upgrades = charts.upgrades
	planned, err := plan.New(objects, options)
	if err != nil && len(options.Shared) > 0 && isSharedAtFault(options) {
		return nil, request.configError(err)
	}
	return planned, err
}

// isSharedAtFault reports whether the shared objects would fail any environment's plan.
func isSharedAtFault(options plan.Options) bool {
	anything := plan.Object{Content: map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": "any"}}}
	_, err := plan.New([]plan.Object{anything}, plan.Options{
		Namespace: options.Namespace, Scope: options.Scope, Shared: options.Shared, SharedNamespace: options.SharedNamespace,
	})
	return err != nil
}

// scopeIn asks a cluster's discovery whether a kind is namespaced.
func scopeIn(ctx context.Context, client *kubeclient.Client) func(schema.GroupVersionKind) (plan.Scope, error) {
	return func(kind schema.GroupVersionKind) (plan.Scope, error) {
		resource, err := client.Resolve(ctx, kind)
		switch {
		case kubeclient.IsUnknownKind(err):
			return plan.UnknownKind, nil
		case err != nil:
			return plan.UnknownKind, err
		case resource.Namespaced:
			return plan.Namespaced, nil
		}
		return plan.ClusterScoped, nil
	}
}

// checkFields refuses the misspelt and mistyped fields that the cluster would. A plan that is already stored has passed before.
func checkFields(ctx context.Context, pending *pendingPlan, planned *plan.Plan) error {
	if !pending.isPush() {
		return nil
	}
	shared, own := typecheck.Check(planned.Shared), typecheck.Check(planned.Objects)
	if len(shared)+len(own) == 0 {
		return nil
	}
	version, err := pending.target.client.Version(ctx)
	if err != nil {
		return fmt.Errorf("read the version of %s: %w", clusterName(pending.target.cluster), err)
	}
	return cmp.Or(pending.request.configError(shared.On(version.GitVersion).Err()), own.On(version.GitVersion).Err())
}

// checkNamespaceIsFree refuses a new environment whose namespace is someone else's.
func checkNamespaceIsFree(ctx context.Context, pending *pendingPlan) error {
	if isLive(pending.base) {
		return nil
	}
	namespace, err := pending.target.getNamespace(ctx, pending.plan.Inventory.Namespace)
	if err == nil && pending.target.ownership(namespace, pending.base.Value) == foreign {
		return errForeignNamespace(namespace.Name)
	}
	return err
}
