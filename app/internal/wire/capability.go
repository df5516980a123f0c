package wire

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"postern.dev/postern/capability"
	"postern.dev/postern/functions"
	"postern.dev/postern/functions/doctor"
	"postern.dev/postern/functions/monitor"
	"postern.dev/postern/gateway"
	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/operator"
	"postern.dev/postern/internal/state/item"
	"postern.dev/postern/kubeclient"
)

// A Module is what a main adds to Postern.
type Module struct {
	Capabilities      []*capability.Capability
	IgnoredNamespaces []string
	OnError           capability.ErrorMode
	Hooks             capability.Hooks
}

type capabilityParts struct {
	capabilityModule lazy[*operator.Module]
	capabilityHost   lazy[*operator.Operator]
}

// IgnoredNamespaces are the globs of the module and of the configuration.
func (r *Runtime) IgnoredNamespaces() []string {
	return slices.Concat(r.Module.IgnoredNamespaces, r.Config.IgnoredNamespaces)
}

// Capabilities is what the module declares, checked. It needs no cluster.
func (r *Runtime) Capabilities(ctx context.Context) (*operator.Module, error) {
	return r.capabilityModule.get(ctx, func(context.Context) (*operator.Module, error) {
		return operator.Load(operator.Settings{
			Name:              r.Config.Name,
			IgnoredNamespaces: r.IgnoredNamespaces(),
			OnError:           cmp.Or(capability.ErrorMode(r.Config.Capability.OnError), r.Module.OnError),
			Order:             capability.Order(r.Config.ReconcileOrder),
		}, r.Module.Capabilities)
	})
}

// Shelf holds the capabilities' items.
func (r *Runtime) Shelf(ctx context.Context) (*item.Store, error) {
	client, err := r.Kube(ctx)
	if err != nil {
		return nil, err
	}
	shared, err := r.Cache(ctx)
	return item.NewStore(item.Options{Client: client, Module: r.Config.Name, Cache: shared, Now: r.Now}), err
}

func (r *Runtime) host(ctx context.Context) (*operator.Operator, error) {
	return r.capabilityHost.get(ctx, func(ctx context.Context) (*operator.Operator, error) {
		declared, err := r.Capabilities(ctx)
		if err != nil {
			return nil, err
		}
		shelf, err := r.Shelf(ctx)
		if err != nil {
			return nil, err
		}
		options := operator.Options{
			Cache: shelf.Cache, Log: r.Log, Metrics: r.Metrics, Now: r.Now,
			LeaseDuration: r.Config.Watch.Lease.Duration,
			IdleTimeout:   r.Config.Watch.IdleTimeout.Duration,
			Tolerance:     r.Config.Watch.Tolerance.Duration,
		}
		if r.HasCluster(ctx) {
			options.Client = shelf.Client
		}
		return operator.New(declared, options)
	})
}

// addCapabilitySteps puts the module into an admission chain. Offline, it never touches a cluster.
func (r *Runtime) addCapabilitySteps(ctx context.Context, options *admission.Options, offline bool) error {
	options.IgnoredNamespaces = append(options.IgnoredNamespaces, r.IgnoredNamespaces()...)
	operator.AddHooks(options, r.Module.Hooks)
	declared, err := r.Capabilities(ctx)
	if err != nil || declared.Empty() {
		return err
	}
	var h *operator.Operator
	if offline {
		h, err = operator.New(declared, operator.Options{Log: r.Log, Now: r.Now})
	} else {
		h, err = r.host(ctx)
	}
	if err == nil {
		options.Steps = append(options.Steps, h.Steps()...)
	}
	return err
}

func (r *Runtime) addMonitor(ctx context.Context, s *Service) error {
	// A Lambda instance has seen only its own few reviews, and cannot be asked for by name.
	if r.Mode != Server || !s.Wants("monitor") || !s.Wants("mutate", "validate") {
		return nil
	}
	evaluator, err := r.Evaluator(ctx)
	if err == nil {
		s.Add(monitor.New(evaluator))
	}
	return err
}

func (r *Runtime) addCapabilities(ctx context.Context, s *Service) error {
	if err := r.addMonitor(ctx, s); err != nil {
		return err
	}
	declared, err := r.Capabilities(ctx)
	if err != nil || declared.Empty() || !r.Serves("mutate", "validate", "watch") {
		return err
	}
	h, err := r.host(ctx)
	if err != nil {
		return err
	}
	client, err := r.Kube(ctx)
	if err != nil {
		return err
	}
	rights := declared.AdmissionRights()
	if r.Serves("watch") {
		rights = declared.WatcherRights()
	}
	s.Diagnostics = append(s.Diagnostics, permitted(client, rights)...)
	if r.Mode == Server {
		r.addCapabilityLoops(ctx, s, declared, h)
		return nil
	}
	if r.Serves("watch") {
		s.Chores = append(s.Chores, functions.Task{Name: "reconcile", Run: h.Reconcile}, functions.Task{Name: "schedules", Run: h.FireSchedules}, functions.Task{Name: "store", Run: h.SweepStore})
	}
	if r.Mode == Lambda {
		return r.checkCapabilitiesOnLambda(ctx, declared)
	}
	return nil
}

func (r *Runtime) addCapabilityLoops(ctx context.Context, s *Service, declared *operator.Module, h *operator.Operator) {
	s.Loops = append(s.Loops, h.Run)
	s.Checks = append(s.Checks,
		gateway.Check{Name: "capabilities", Severity: gateway.Readiness, Run: h.Ready},
		gateway.Check{Name: "watches fresh", Severity: gateway.Advisory, Run: h.Fresh},
		gateway.Check{Name: "watches live", Severity: gateway.Liveness, Run: h.Live},
	)
	switch {
	case !r.Serves("watch") || !declared.NeedsWatcher():
	case r.HasCluster(ctx):
		s.Loops = append(s.Loops, h.Lead)
	default:
		r.Log.WarnContext(ctx, "with no cluster, the capabilities' watches and schedules do not run")
	}
}

func (r *Runtime) checkCapabilitiesOnLambda(ctx context.Context, declared *operator.Module) error {
	unserved, err := declared.CheckLambda()
	for _, binding := range unserved {
		r.Log.WarnContext(ctx, "a tick sees no events, so on Lambda this binding is never called", "binding", binding)
	}
	return err
}

// permitted makes a check of each resource that the rights name.
func permitted(client *kubeclient.Client, rights operator.Rights) (checks []doctor.Check) {
	for _, namespace := range slices.Sorted(maps.Keys(rights)) {
		for _, rule := range rights[namespace] {
			for _, group := range rule.APIGroups {
				for _, resource := range rule.Resources {
					checks = append(checks, doctor.Permitted(client, doctor.Permission{
						Verbs: rule.Verbs, Group: group, Resource: resource, Namespace: namespace, Name: cmp.Or(rule.ResourceNames...),
					}))
				}
			}
		}
	}
	return checks
}
