package wire

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"postern.dev/postern/capability"
	"postern.dev/postern/functions/doctor"
	"postern.dev/postern/gateway"
	"postern.dev/postern/internal/operator"
	"postern.dev/postern/internal/state/item"
)

// A Module is app.Module, whose fields it repeats because app imports this package.
type Module struct {
	Name              string
	Capabilities      []*capability.Capability
	IgnoredNamespaces []string
	OnError           capability.ErrorMode
	Hooks             capability.Hooks
}

// An operatorBuilder is [Operators.online] or [Operators.offline].
type operatorBuilder = builder[*operator.Operator]

// Operators are the parts that run a module's capabilities.
type Operators struct {
	process *Process
	module  Module

	// Store holds the capabilities' items.
	Store builder[*item.Store]
	// declared is what the capabilities declare, checked. It needs no cluster.
	declared builder[*operator.Module]
	// online runs the capabilities on the default cluster, and offline with none and an empty store.
	online, offline operatorBuilder
}

func newOperators(process *Process, connections *Connections, module Module) *Operators {
	o := &Operators{process: process, module: module}
	o.declared = once(o.load)
	o.online = once(with(connections.home, o.newOnline))
	o.offline = with(o.declared, func(_ context.Context, declared *operator.Module) (*operator.Operator, error) {
		return operator.New(declared, operator.Options{Log: process.Log, Now: process.Now})
	})
	o.Store = from(connections.home, func(home cluster) *item.Store {
		return item.NewStore(item.Options{Client: home.client, Module: process.Config.Name, Cache: home.cache, Now: process.Now})
	})
	return o
}

// ignoredNamespaces are the globs that admission leaves alone.
func (o *Operators) ignoredNamespaces() []string {
	return slices.Concat(o.module.IgnoredNamespaces, o.process.Config.IgnoredNamespaces, o.process.Config.Admission.IgnoredNamespaces)
}

func (o *Operators) load(context.Context) (*operator.Module, error) {
	settings := o.process.Config
	return operator.Load(operator.Settings{
		Name:              settings.Name,
		IgnoredNamespaces: slices.Concat(o.module.IgnoredNamespaces, settings.IgnoredNamespaces),
		AdmissionIgnored:  settings.Admission.IgnoredNamespaces,
		WatchIgnored:      settings.Watch.IgnoredNamespaces,
		OnError:           cmp.Or(capability.ErrorMode(settings.Capability.OnError), o.module.OnError),
		Order:             capability.Order(settings.ReconcileOrder),
	}, o.module.Capabilities)
}

func (o *Operators) newOnline(ctx context.Context, home cluster) (*operator.Operator, error) {
	declared, err := o.declared(ctx)
	if err != nil {
		return nil, err
	}
	watch := o.process.Config.Watch
	options := operator.Options{
		Cache: home.cache, Log: o.process.Log, Metrics: o.process.Metrics, Now: o.process.Now,
		LeaseDuration: watch.Lease.Duration, IdleTimeout: watch.IdleTimeout.Duration, Tolerance: watch.Tolerance.Duration,
	}
	if home.found {
		options.Client = home.client
	}
	return operator.New(declared, options)
}

// capabilityWorker does what every replica must, such as keeping the capabilities' watch caches fresh.
func capabilityWorker(running *operator.Operator) worker {
	return worker{run: running.Run, health: []gateway.Check{
		{Name: "capabilities", Severity: gateway.Readiness, Run: running.Ready},
		{Name: "watches fresh", Severity: gateway.Advisory, Run: running.Fresh},
		{Name: "watches live", Severity: gateway.Liveness, Run: running.Live},
	}}
}

// leaderWorker runs the watches and schedules while this replica holds the lease.
func (o *Operators) leaderWorker(ctx context.Context, home cluster) (worker, error) {
	if !home.found {
		o.process.Log.WarnContext(ctx, "with no cluster, the capabilities' watches and schedules do not run")
		return worker{}, nil
	}
	running, err := o.online(ctx)
	return worker{run: running.Lead}, err
}

// lambdaWorker has nothing to run. It refuses or names, at the start, what cannot work on Lambda.
func (o *Operators) lambdaWorker(ctx context.Context, declared *operator.Module) (worker, error) {
	unserved, err := declared.CheckLambda()
	for _, binding := range unserved {
		o.process.Log.WarnContext(ctx, "a tick sees no events, so on Lambda this binding is never called", "binding", binding)
	}
	return worker{}, err
}

// checks ask for each permission that the capabilities need.
func (o *Operators) checks(ctx context.Context, home cluster) (checks []doctor.Check, err error) {
	declared, err := o.declared(ctx)
	if err != nil {
		return nil, err
	}
	rights := declared.AdmissionRights()
	if o.process.serves("watch") {
		rights = declared.WatcherRights()
	}
	for _, namespace := range slices.Sorted(maps.Keys(rights)) {
		checks = append(checks, doctor.Permitted(home.client, namespace, rights[namespace]...)...)
	}
	return checks, nil
}
