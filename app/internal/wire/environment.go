package wire

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"postern.dev/postern/functions"
	"postern.dev/postern/functions/provision"
	"postern.dev/postern/functions/status"
	"postern.dev/postern/functions/teardown"
	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/admission/inventory"
	"postern.dev/postern/internal/config"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/forge/manifests"
	"postern.dev/postern/internal/preview/stack"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/policies"
)

type environmentParts struct {
	environments lazy[*preview.Manager]
	// namedClusters holds a *lazy[*kubeclient.Client] for each name that has been asked for.
	namedClusters sync.Map
}

// Environments provisions, reports on and tears down environments.
func (r *Runtime) Environments(ctx context.Context) (*preview.Manager, error) {
	return r.environments.get(ctx, func(ctx context.Context) (*preview.Manager, error) {
		home, err := r.Kube(ctx)
		if err != nil {
			return nil, err
		}
		shared, err := r.Cache(ctx)
		if err != nil {
			return nil, err
		}
		settings := r.Config.Environment
		grant, err := settings.Grant()
		if err != nil {
			return nil, fault.Invalid.Wrap(err)
		}
		stacks := stack.NewRegistry(stack.Options{
			Module: r.Config.Name, Home: home, Cluster: r.namedCluster, Grant: grant, Timeout: settings.StackTimeout.Duration, Now: r.Now,
		})
		return preview.NewManager(preview.Options{
			Module: r.Config.Name, Home: home, Cluster: r.namedCluster, Clusters: slices.Sorted(maps.Keys(settings.Clusters)),
			Grant: grant, Stacks: stacks, Blueprints: settings.AllBlueprints(), Fetcher: manifests.Fetcher(r.namedForge), Policies: r.planPolicies,
			ReadyTimeout: settings.ReadyTimeout.Duration, Cache: shared, StatusMaxAge: settings.StatusMaxAge.Duration, Now: r.Now,
		}), nil
	})
}

// namedCluster gives the client of an entry of clusters, and for "" the default one.
func (r *Runtime) namedCluster(ctx context.Context, name string) (*kubeclient.Client, error) {
	if name == "" {
		return r.Kube(ctx)
	}
	settings, known := r.Config.Clusters[name]
	if !known {
		return nil, fault.Invalid.Errorf("the configuration has no cluster %.80q", name)
	}
	client, _ := r.namedClusters.LoadOrStore(name, &lazy[*kubeclient.Client]{})
	return client.(*lazy[*kubeclient.Client]).get(ctx, func(ctx context.Context) (*kubeclient.Client, error) {
		connection, err := r.connectionOf(settings)
		if err != nil {
			return nil, fault.Invalid.Errorf("clusters.%s: %w", name, err)
		}
		return r.connect(ctx, connection)
	})
}

func (r *Runtime) connectionOf(cluster config.NamedCluster) (kubeclient.Config, error) {
	if cluster.Server == "" {
		return kubeclient.Load(cmp.Or(cluster.Kubeconfig, r.Config.Kubeconfig), cluster.Context)
	}
	connection := kubeclient.Config{Server: cluster.Server, CAFile: cluster.CAFile}
	if !cluster.Token.IsZero() {
		connection.TokenSource = func(ctx context.Context) (string, time.Time, error) {
			token, err := r.Secrets.Value(ctx, cluster.Token)
			return token, time.Now().Add(time.Minute), err
		}
	}
	return connection, nil
}

// planPolicies gives what judges a plan, with the data of the cluster that the plan is for.
func (r *Runtime) planPolicies(ctx context.Context, cluster string) (*admission.Evaluator, policies.Cluster, error) {
	evaluator, err := r.Evaluator(ctx)
	if err != nil {
		return nil, nil, err
	}
	if cluster == "" {
		data, err := r.PolicyCluster(ctx)
		return evaluator, data, err
	}
	client, err := r.namedCluster(ctx, cluster)
	return evaluator, &inventory.Live{Kube: client, Now: r.Now}, err
}

func (r *Runtime) addEnvironments(ctx context.Context, s *Service) error {
	writes := r.Serves("provision", "teardown", "events")
	if !writes && !s.Wants("provision", "status", "teardown") {
		return nil
	}
	environments, err := r.Environments(ctx)
	if err != nil {
		return err
	}
	s.Add(provision.New(environments))
	s.Add(status.New(environments))
	s.Add(teardown.New(environments))
	// A gateway with no cluster serves admission alone, and has nothing to tend.
	if writes && (r.Mode == Command || r.HasCluster(ctx)) {
		s.Chores = append(s.Chores, choreOf("environments", environments.Tick))
	}
	if writes && s.Wants("doctor") {
		s.Diagnostics = append(s.Diagnostics, r.environmentDiagnostics(ctx)...)
	}
	return nil
}

func choreOf(name string, tick func(context.Context, preview.Report) error) functions.Chore {
	return functions.Chore{Name: name, Run: func(ctx context.Context) (actions []functions.Action, err error) {
		err = tick(ctx, func(subject, done string, err error) {
			action := functions.Action{Subject: subject, Action: done}
			if err != nil {
				action.Error = err.Error()
			}
			actions = append(actions, action)
		})
		return actions, err
	}}
}
