package wire

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/admission/inventory"
	"postern.dev/postern/internal/admission/webhook"
	"postern.dev/postern/internal/config/secret"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/operator"
	"postern.dev/postern/internal/state/cache"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/bundle"
	"postern.dev/postern/policies/load"
)

// Admission is the parts that judge objects: the policies, the cluster data that they read, and the evaluators.
type Admission struct {
	process     *Process
	connections *Connections
	operators   *Operators

	// Evaluator judges with the default cluster behind it, and OfflineEvaluator with none. Both follow reloads.
	Evaluator, OfflineEvaluator builder[*admission.Evaluator]

	policies builder[*load.Loader]
	// follower keeps the webhooks' rules in step with the policies.
	follower builder[*webhook.Follower]
	// withoutObjects has cluster:// find nothing.
	withoutObjects bool
	// inventory gives nil if there is no cluster.
	inventory builder[*inventory.Watched]
}

func newAdmission(process *Process, connections *Connections, operators *Operators) *Admission {
	a := &Admission{process: process, connections: connections, operators: operators}
	a.policies = once(with(connections.redis, a.loadPolicies))
	a.inventory = once(from(connections.home, a.newInventory))
	a.Evaluator = once(a.newOnlineEvaluator)
	a.follower = once(with(a.Evaluator, a.newFollower))
	a.OfflineEvaluator = once(func(ctx context.Context) (*admission.Evaluator, error) {
		return a.newEvaluator(ctx, admission.Options{}, operators.offline)
	})
	return a
}

func (a *Admission) loadPolicies(ctx context.Context, redis *cache.Cache) (*load.Loader, error) {
	p := a.process
	settings := p.Config.PolicyLoading
	verification := bundle.Verification{
		Key: p.secretReader(secret.Ref{File: settings.Key}), Algorithm: settings.KeyAlgorithm, Scope: settings.KeyScope,
		Skip: settings.SkipVerify,
	}
	if !settings.HMACKey.IsZero() {
		verification.Key = p.secretReader(settings.HMACKey)
		verification.Algorithm = cmp.Or(settings.KeyAlgorithm, "HS256")
	}
	declared, err := a.operators.declared(ctx)
	if err != nil {
		return nil, err
	}
	externalData, err := p.externalData(ctx)
	if err != nil {
		return nil, err
	}
	objects, err := a.objectSource(ctx)
	if err != nil {
		return nil, err
	}
	return load.New(ctx, load.Options{
		Cluster:   objects,
		Sources:   p.Config.Policies,
		Token:     p.secretReader(settings.Token),
		Refresh:   settings.Refresh.Duration,
		InRequest: p.Mode == Lambda,
		Settings: policies.Settings{
			Limits:               policies.Limits{Timeout: settings.Timeout.Duration, Memory: uint64(settings.MemoryMiB) << 20},
			InputShape:           policies.InputShape(settings.InputShape),
			NoShortcuts:          settings.NoShortcuts,
			Capabilities:         declared.Names(),
			ConstraintOperations: settings.ConstraintOperations,
			PreferCEL:            settings.PreferCEL,
			ExternalData:         externalData,
			ImageMetadata:        p.imageMetadata(),
		},
		SelfCheckOneIn: settings.SelfCheckOneIn,
		Verification:   verification,
		Notify:         p.Notify,
		Cache:          redis, Log: p.Log, Metrics: p.Metrics, Now: p.Now,
	})
}

func (a *Admission) newOnlineEvaluator(ctx context.Context) (*admission.Evaluator, error) {
	data, err := a.clusterData(ctx, "")
	if err != nil {
		return nil, err
	}
	log, err := openDecisionLog(a.process)
	if err != nil {
		return nil, err
	}
	options := admission.Options{Cluster: data, Shadow: a.process.Config.Shadow, DecisionLog: log, Metrics: a.process.Metrics}
	options.KeepNotable = a.process.serves("console", "monitor")
	return a.newEvaluator(ctx, options, a.operators.online)
}

// newEvaluator puts the policies, the module's hooks and its capabilities into one admission chain.
func (a *Admission) newEvaluator(ctx context.Context, options admission.Options, build operatorBuilder) (*admission.Evaluator, error) {
	loader, err := a.policies(ctx)
	if err != nil {
		return nil, err
	}
	options.Policies = loader.Current
	options.Log = a.process.Log
	options.Now = a.process.Now
	options.IgnoredNamespaces = a.operators.ignoredNamespaces()
	operator.AddHooks(&options, a.operators.module.Hooks)

	declared, err := a.operators.declared(ctx)
	if err == nil && !declared.Empty() {
		options.Capabilities, err = from(build, (*operator.Operator).Policies)(ctx)
	}
	if err != nil {
		return nil, err
	}
	if a.process.Config.ReadsCluster() {
		options.Capabilities = slices.Concat(options.Capabilities, []*policies.Policy{loader.Guard()})
	}
	return admission.New(options)
}

func (a *Admission) newInventory(home cluster) *inventory.Watched {
	if !home.found {
		return nil
	}
	live := &inventory.Live{Kube: home.client, MaxAge: a.process.Config.InventoryMaxAge.Duration, Cache: home.cache, Now: a.process.Now}
	return &inventory.Watched{Live: live, Log: a.process.Log}
}

// clusterData is what policies may read of a named cluster, or for "" of the default one. It is nil if there is no such default.
func (a *Admission) clusterData(ctx context.Context, name string) (policies.Cluster, error) {
	if name != "" {
		client, err := a.connections.cluster(ctx, name)
		return &inventory.Live{Kube: client, Now: a.process.Now}, err
	}
	watched, err := a.inventory(ctx)
	if watched == nil {
		return nil, err
	}
	return watched, nil
}

// openDecisionLog gives nil if no setting asks for a log. If one does and names no file, as shadow may, it is standard output.
func openDecisionLog(p *Process) (*admission.DecisionLog, error) {
	settings := p.Config.DecisionLog
	wanted := settings.File != "" || settings.All || settings.Inputs || p.Config.Shadow
	if !wanted || p.Mode == Command {
		return nil, nil
	}

	log := &admission.DecisionLog{Writer: os.Stdout, All: settings.All, Inputs: settings.Inputs}
	if settings.File == "" || settings.File == "-" {
		return log, nil
	}
	file, err := os.OpenFile(settings.File, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fault.Invalid.Errorf("decision log: %w", err)
	}
	p.onClose(file.Close)
	log.Writer = file
	return log, nil
}

// reloadWorker keeps the policies fresh. It waits for the evaluator, so that a fault in either stops the start.
func (a *Admission) reloadWorker(ctx context.Context, _ *admission.Evaluator) (worker, error) {
	loader, err := a.policies(ctx)
	return worker{run: loader.Run, health: advisory("policies", loader.Err)}, err
}

// inventoryWorker watches whatever the current policies read.
func (a *Admission) inventoryWorker(ctx context.Context, evaluator *admission.Evaluator) (worker, error) {
	watched, err := a.inventory(ctx)
	needs := func(ctx context.Context) []policies.Need { return admission.Reads(evaluator.Bindings(ctx)) }
	run := func(ctx context.Context) error { return watched.Run(ctx, needs) }
	return worker{run: run, health: advisory("inventory", watched.Err)}, err
}

// diagnose is a check of the loaded policies, which also reads whatever cluster data they need.
func (a *Admission) diagnose(ctx context.Context, loader *load.Loader) (string, error) {
	if failure := loader.Status().Error; failure != "" {
		return "", fmt.Errorf("the last good policies are serving: %s", failure)
	}
	set := loader.Current(ctx)
	if err := set.Notices.Err(); err != nil {
		return "", err
	}
	client, err := a.connections.Kube(ctx)
	if err != nil {
		return "", err
	}

	for _, policy := range set.Policies {
		if len(policy.Inventory) == 0 {
			continue
		}
		uncached := &inventory.Live{Kube: client}
		if _, err := uncached.Inventory(ctx, policy.Inventory); err != nil {
			return "", fmt.Errorf("%s cannot read its inventory: %w", policy.Name, err)
		}
	}
	if err := a.diagnoseRights(ctx, client); err != nil {
		return "", err
	}
	details := []string{fmt.Sprintf("%d loaded, with %d exceptions, at revision %s", len(set.Policies), len(set.Exceptions), set.Revision)}
	for _, warning := range set.Notices {
		details = append(details, warning.String())
	}
	return strings.Join(details, "; "), nil
}
