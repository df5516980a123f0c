package wire

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"postern.dev/postern/functions/doctor"
	"postern.dev/postern/functions/mutate"
	"postern.dev/postern/functions/validate"
	"postern.dev/postern/gateway"
	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/admission/inventory"
	"postern.dev/postern/internal/config/secret"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/policies"
)

type policyParts struct {
	policies         lazy[*policies.Loader]
	evaluator        lazy[*admission.Evaluator]
	offlineEvaluator lazy[*admission.Evaluator]
	policyCluster    lazy[*inventory.Watched]
}

// Policies are loaded from the configured sources.
func (r *Runtime) Policies(ctx context.Context) (*policies.Loader, error) {
	return r.policies.get(ctx, func(ctx context.Context) (*policies.Loader, error) {
		options, err := r.PolicyOptions(ctx)
		if err != nil {
			return nil, err
		}
		options.InRequest, options.Metrics = r.Mode == Lambda, r.Metrics
		return policies.Load(ctx, options)
	})
}

// PolicyOptions say how the configuration has policies loaded.
func (r *Runtime) PolicyOptions(ctx context.Context) (policies.Options, error) {
	settings := r.Config.PolicyLoading
	shared, err := r.Cache(ctx)
	options := policies.Options{
		Sources: r.Config.Policies,
		Token:   r.secretFunc(settings.Token),
		Refresh: settings.Refresh.Duration,
		Limits:  policies.Limits{Timeout: settings.Timeout.Duration, Memory: uint64(settings.MemoryMiB) << 20},
		Verification: policies.Verification{
			Key: r.secretFunc(secret.Ref{File: settings.Key}), Algorithm: settings.KeyAlgorithm, Scope: settings.KeyScope, Skip: settings.SkipVerify,
		},
		Cache: shared, Log: r.Log, Now: r.Now,
	}
	if !settings.HMACKey.IsZero() {
		options.Verification.Key, options.Verification.Algorithm = r.secretFunc(settings.HMACKey), cmp.Or(settings.KeyAlgorithm, "HS256")
	}
	return options, err
}

func (r *Runtime) secretFunc(ref secret.Ref) func(context.Context) (string, error) {
	if ref.IsZero() {
		return nil
	}
	return func(ctx context.Context) (string, error) { return r.Secrets.Value(ctx, ref) }
}

// Evaluator judges with the cluster behind it, and follows reloads.
func (r *Runtime) Evaluator(ctx context.Context) (*admission.Evaluator, error) {
	return r.evaluator.get(ctx, func(ctx context.Context) (*admission.Evaluator, error) {
		cluster, err := r.PolicyCluster(ctx)
		if err != nil {
			return nil, err
		}
		log, err := r.decisionLog()
		if err != nil {
			return nil, err
		}
		return r.newEvaluator(ctx, admission.Options{Cluster: cluster, Shadow: r.Config.Shadow, DecisionLog: log, Metrics: r.Metrics}, false)
	})
}

// OfflineEvaluator judges with no cluster at all.
func (r *Runtime) OfflineEvaluator(ctx context.Context) (*admission.Evaluator, error) {
	return r.offlineEvaluator.get(ctx, func(ctx context.Context) (*admission.Evaluator, error) {
		return r.newEvaluator(ctx, admission.Options{}, true)
	})
}

func (r *Runtime) newEvaluator(ctx context.Context, options admission.Options, offline bool) (*admission.Evaluator, error) {
	loader, err := r.Policies(ctx)
	if err != nil {
		return nil, err
	}
	options.Policies, options.Log, options.Now = loader.Current, r.Log, r.Now
	if err := r.addCapabilitySteps(ctx, &options, offline); err != nil {
		return nil, err
	}
	return admission.New(options)
}

// PolicyCluster is the namespaces and the inventory of the default cluster, or nil if there is none.
func (r *Runtime) PolicyCluster(ctx context.Context) (policies.Cluster, error) {
	watched, err := r.watchedCluster(ctx)
	if watched == nil {
		return nil, err
	}
	return watched, err
}

func (r *Runtime) watchedCluster(ctx context.Context) (*inventory.Watched, error) {
	return r.policyCluster.get(ctx, func(ctx context.Context) (*inventory.Watched, error) {
		client, err := r.Kube(ctx)
		if err != nil || !r.HasCluster(ctx) {
			return nil, err
		}
		shared, err := r.Cache(ctx)
		live := &inventory.Live{Kube: client, MaxAge: r.Config.InventoryMaxAge.Duration, Cache: shared, Now: r.Now}
		return &inventory.Watched{Live: live, Log: r.Log}, err
	})
}

// decisionLog defaults to standard output when anything asks for one, as shadow mode does.
func (r *Runtime) decisionLog() (*admission.DecisionLog, error) {
	settings := r.Config.DecisionLog
	log := &admission.DecisionLog{Writer: os.Stdout, All: settings.All, Inputs: settings.Inputs}
	switch {
	case r.Mode == Command, settings.File == "" && !settings.All && !settings.Inputs && !r.Config.Shadow:
		return nil, nil
	case settings.File == "", settings.File == "-":
		return log, nil
	}
	file, err := os.OpenFile(settings.File, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fault.Invalid.Errorf("decision log: %w", err)
	}
	r.onClose(file.Close)
	log.Writer = file
	return log, nil
}

func (r *Runtime) addPolicy(ctx context.Context, s *Service) error {
	// Provisioning checks objects by the same policies, so it needs them fresh too.
	judges := []string{"mutate", "validate", "provision", "events"}
	if r.Serves(judges...) {
		s.Diagnostics = append(s.Diagnostics, doctor.Check{Name: "policies", Run: r.diagnosePolicies})
	}
	admits := s.Wants("mutate", "validate")
	if !admits && (r.Mode == Command || !s.Wants(judges...)) {
		return nil
	}
	if admits && r.Mode != Command {
		r.onClose(relaxGC())
	}
	evaluator, err := r.Evaluator(ctx)
	if err != nil {
		return err
	}
	s.Add(mutate.New(evaluator))
	s.Add(validate.New(evaluator))

	loader, err := r.Policies(ctx)
	if err != nil {
		return err
	}
	s.Loops = append(s.Loops, loader.Run)
	s.Checks = append(s.Checks, gateway.Check{Name: "policies", Severity: gateway.Advisory, Run: func(context.Context) error { return loader.Err() }})
	if admits && r.Mode == Server {
		return r.addInventoryWatches(ctx, s, evaluator)
	}
	return nil
}

func (r *Runtime) addInventoryWatches(ctx context.Context, s *Service, evaluator *admission.Evaluator) error {
	needs := func(ctx context.Context) []policies.Need { return admission.Reads(evaluator.Bindings(ctx)) }
	watched, err := r.watchedCluster(ctx)
	if watched == nil {
		return err
	}
	s.Loops = append(s.Loops, func(ctx context.Context) error { return watched.Run(ctx, needs) })
	s.Checks = append(s.Checks, gateway.Check{Name: "inventory", Severity: gateway.Advisory, Run: func(context.Context) error { return watched.Err() }})
	return nil
}

// diagnosePolicies also reads whatever cluster data the policies need.
func (r *Runtime) diagnosePolicies(ctx context.Context) (string, error) {
	loader, err := r.Policies(ctx)
	if err != nil {
		return "", err
	}
	if failure := loader.Status().Error; failure != "" {
		return "", fmt.Errorf("the last good policies are serving: %s", failure)
	}
	set := loader.Current(ctx)
	for _, policy := range set.Policies {
		if err := r.readInventory(ctx, policy.Inventory); err != nil {
			return "", fmt.Errorf("%s cannot read its inventory: %w", policy.Name, err)
		}
	}
	return fmt.Sprintf("%d loaded, with %d exceptions, at revision %s", len(set.Policies), len(set.Exceptions), set.Revision), nil
}

func (r *Runtime) readInventory(ctx context.Context, needs []policies.Need) error {
	if len(needs) == 0 {
		return nil
	}
	client, err := r.Kube(ctx)
	if err == nil {
		_, err = (&inventory.Live{Kube: client}).Inventory(ctx, needs)
	}
	return err
}
