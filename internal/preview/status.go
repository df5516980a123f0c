package preview

import (
	"context"
	"encoding/json"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/kube/inspect"
	"postern.dev/postern/internal/preview/stack"
	"postern.dev/postern/internal/state/record"
)

// Status reports on an environment from its live objects. It writes nothing to the cluster.
func (m *Manager) Status(ctx context.Context, id string) (Environment, error) {
	known, err := m.find(ctx, id)
	if err != nil {
		return Environment{}, err
	}
	return m.status(ctx, known)
}

// Resume goes on from the record, as a tick would, and reports.
func (m *Manager) Resume(ctx context.Context, id string) (Environment, error) {
	known, err := m.find(ctx, id)
	if err != nil {
		return Environment{}, err
	}
	return m.advance(ctx, known, nil)
}

// advance runs a pass and reports from what the pass saw.
func (m *Manager) advance(ctx context.Context, e entry, known *storedPlan) (Environment, error) {
	p, err := m.converge(ctx, e, known)
	if err != nil {
		return Environment{}, err
	}
	ctx, cancel := sparing(ctx)
	defer cancel()
	var observation Observation
	if p.complete {
		observation, err = m.assess(ctx, p.site, p.entry, p.view)
	} else {
		observation, err = m.observe(ctx, p.entry)
	}
	if err != nil { // the wish is recorded, so the call has succeeded
		observation = m.blind(p.entry, err)
	}
	return describe(p.entry, observation), nil
}

// status may answer from the cache. Its key holds the record's version, which
// every write changes, so an answer never predates one.
func (m *Manager) status(ctx context.Context, e entry) (Environment, error) {
	key := "status:" + e.Key + ":" + e.Version
	var observation Observation
	if cached, found := m.options.Cache.Get(ctx, key); found && record.DecodeChunk(cached, &observation) == nil &&
		m.now().Sub(observation.ObservedAt) <= m.options.StatusMaxAge {
		return describe(e, observation), nil
	}
	observation, err := m.observe(ctx, e)
	if err != nil {
		return Environment{}, err
	}
	if observation.Status == Failed {
		// What a push or a teardown has just removed looks like damage to the wish before it.
		if latest, err := m.records.Get(ctx, e.Key); err == nil && latest.Exists() && !latest.Value.sameWish(e.Value) {
			return m.status(ctx, latest)
		}
	}
	if encoded, err := json.Marshal(observation); err == nil && m.options.StatusMaxAge > 0 {
		m.options.Cache.Set(ctx, key, encoded, m.options.StatusMaxAge)
	}
	return describe(e, observation), nil
}

func (m *Manager) observe(ctx context.Context, e entry) (Observation, error) {
	at, err := m.site(ctx, e.Key, e.Value.Cluster)
	if err != nil {
		return Observation{}, err
	}
	seen, err := m.look(ctx, at, e)
	var observation Observation
	if err == nil {
		observation, err = m.assess(ctx, at, e, seen)
	}
	if apierrors.IsForbidden(err) {
		return m.blind(e, err), nil
	}
	return observation, err
}

// look makes one call for the namespace, and one for each kind in the inventory.
func (m *Manager) look(ctx context.Context, at site, e entry) (seen view, err error) {
	r := e.Value
	if seen.namespace, err = at.namespace(ctx, r.Namespace); err != nil || !m.isOwnAndActive(seen.namespace, e) {
		return seen, err
	}
	var group errgroup.Group
	group.Go(func() (err error) {
		survey := apply.ObserveOptions{Namespace: r.Namespace, Types: typesOf(r.Items, nil), Whole: hasRule}
		// Until a pass has been saved, the role that allows these lists may be unbound; a refusal is then in the record.
		survey.Optional = func(apply.Type) bool { return r.deleted() || !r.begun() }
		seen.live, err = at.applier.Observe(ctx, survey)
		return err
	})
	if len(r.Shared) > 0 && !r.deleted() {
		group.Go(func() (err error) {
			seen.shared, err = m.options.Stacks.Status(ctx, r.Cluster, r.Shared)
			return err
		})
	}
	err = group.Wait()
	return seen, err
}

// blind is what can be said of an environment whose objects could not be read.
func (m *Manager) blind(e entry, cause error) Observation {
	problem := apply.ProblemOf(cause)
	problem.Message = "its state could not be read: " + problem.Message
	if e.Value.Problem.Refused {
		problem = e.Value.Problem
	}
	if e.Value.deleted() {
		return Observation{Status: Deleting, Reason: problem.Message, ObservedAt: m.now()}
	}
	verdict := m.verdictOn(problem, e.Value)
	return Observation{Status: Status(verdict.State), Reason: verdict.Reason, ObservedAt: m.now()}
}

func (m *Manager) inspector(at site, r environment, shared []stack.Member) inspect.Inspector {
	return inspect.Inspector{
		Client: at.client, Namespace: r.Namespace, Confined: true, KroKinds: stack.KroKinds(shared),
		Grace: r.Grace, Timeout: m.options.ReadyTimeout, Now: m.now(),
	}
}
