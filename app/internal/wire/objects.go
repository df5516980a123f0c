package wire

import (
	"context"
	"time"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/policies/stored"
	"postern.dev/postern/policies/stored/controller"
)

// statusBudget is the most that statuses delay a reply on Lambda. A later call writes the rest.
const statusBudget = 2 * time.Second

// IgnoreObjects has the source cluster:// find nothing, for a command that needs no cluster. Call it before the policies are loaded.
func (a *Admission) IgnoreObjects() { a.withoutObjects = true }

// objectSource gives the source cluster://, or nil if it is not named.
func (a *Admission) objectSource(ctx context.Context) (*stored.Source, error) {
	p := a.process
	if !p.Config.ReadsCluster() {
		return nil, nil
	}
	source := &stored.Source{Module: p.Config.Name, Namespaces: p.Config.PolicyLoading.Namespaces, Now: p.Now}
	if a.withoutObjects {
		return source, nil
	}

	home, err := a.connections.home(ctx)
	if err == nil && !home.found {
		err = fault.Invalid.Errorf("the policy source %s needs a cluster; name one with --kubeconfig or KUBECONFIG", stored.Address)
	}
	source.Client = home.client
	if p.Mode == Lambda {
		source.Cache = home.cache
	}
	return source, err
}

// statusWorker defines the kinds of the cluster's policies, and writes their status.
func (a *Admission) statusWorker(ctx context.Context) (worker, error) {
	loader, err := a.policies(ctx)
	if err != nil {
		return worker{}, err
	}
	source, err := a.objectSource(ctx)
	if err != nil {
		return worker{}, err
	}

	p := a.process
	c := &controller.Controller{
		Source: source, Objects: loader.Objects, Define: p.Config.PolicyLoading.Definitions,
		Watches: p.Mode == Server, Log: p.Log, Now: p.Now,
	}
	if p.Config.Upkeep.Rules != "off" {
		follower, err := a.follower(ctx)
		if err != nil {
			return worker{}, err
		}
		c.MissingRules = follower.Missing
	}
	afterInvoke := func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, statusBudget)
		defer cancel()

		loader.Current(ctx) // a scheduled call has judged nothing, and so has not refreshed the policies
		c.Sync(ctx)
	}
	return worker{run: c.Run, afterInvoke: afterInvoke, health: advisory("policy status", c.Err)}, nil
}
