package preview

import (
	"context"
	"encoding/json"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"postern.dev/postern/internal/fault/retry"
	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/preview/stack"
	"postern.dev/postern/internal/state/cache"
	"postern.dev/postern/internal/state/record"
)

// Status reports on an environment from its live objects. It writes nothing to the cluster.
func (m *Manager) Status(ctx context.Context, id string) (Environment, error) {
	rec, err := m.store.find(ctx, id)
	if err != nil {
		return Environment{}, err
	}
	return m.reporter.status(ctx, rec)
}

// A reporter reads an environment's objects, has them assessed, and caches the result.
type reporter struct {
	store    *store
	clusters clusters
	stacks   *stack.Registry
	assessor assessor
	cache    *cache.Cache
	maxAge   time.Duration
}

// status may answer from the cache. The key holds the record's version, so an answer never predates a write to the record.
func (r *reporter) status(ctx context.Context, rec envRecord) (Environment, error) {
	key := "status:" + rec.Key + ":" + rec.Version
	var cached Observation
	encoded, found := r.cache.Get(ctx, key)
	if found && record.DecodeChunk(encoded, &cached) == nil && r.assessor.now().Sub(cached.ObservedAt) <= r.maxAge {
		return describe(rec, cached), nil
	}

	observation, err := r.observe(ctx, rec)
	if err != nil {
		return Environment{}, err
	}
	if observation.Status == Failed {
		// What a push or a teardown has just deleted looks like damage when it is compared with the older record.
		latest, err := r.store.records.Get(ctx, rec.Key)
		if err == nil && latest.Exists() && !sameDesiredState(latest, rec) {
			return r.status(ctx, latest)
		}
	}

	encoded, err = json.Marshal(observation)
	if err == nil && r.maxAge > 0 {
		r.cache.Set(ctx, key, encoded, r.maxAge)
	}
	return describe(rec, observation), nil
}

// statusAfter reports on an environment that has just been reconciled, from what the pass read if that is enough.
// It cannot fail: the desired state is recorded, so the call has succeeded.
func (r *reporter) statusAfter(ctx context.Context, p *pass) Environment {
	ctx, cancel := retry.WithReserve(ctx, replyReserve)
	defer cancel()

	var observation Observation
	var err error
	if p.sawAll {
		observation, err = r.assessor.assess(ctx, p.target, p.record.Value, p.live)
	} else {
		observation, err = r.observe(ctx, p.record)
	}
	if err != nil {
		observation = r.assessor.unreadable(p.record.Value, err)
	}
	return describe(p.record, observation)
}

func (r *reporter) observe(ctx context.Context, rec envRecord) (observation Observation, err error) {
	at, err := r.clusters.target(ctx, rec.Value.Cluster, rec.Key)
	if err != nil {
		return Observation{}, err
	}
	live, err := r.read(ctx, at, rec.Value)
	if err == nil {
		observation, err = r.assessor.assess(ctx, at, rec.Value, live)
	}
	if apierrors.IsForbidden(err) {
		return r.assessor.unreadable(rec.Value, err), nil
	}
	return observation, err
}

// read makes one call for the namespace, and one for each kind in the inventory.
func (r *reporter) read(ctx context.Context, at target, env storedEnv) (live liveState, err error) {
	live.namespace, err = at.getNamespace(ctx, env.Namespace)
	if err != nil || !at.ownsActive(live.namespace, env) {
		return live, err
	}

	var group errgroup.Group
	group.Go(func() (err error) {
		query := apply.ObserveOptions{Namespace: env.Namespace, Types: typesOf(env.Items, nil), Whole: needsWholeObject}
		// Before the first apply, the role that allows these lists may be unbound. A lasting refusal shows in the record.
		query.Optional = func(apply.Type) bool { return env.deleted() || !env.anyApplied() }
		live.objects, err = at.applier.Observe(ctx, query)
		return err
	})
	if len(env.Shared) > 0 && !env.deleted() {
		group.Go(func() (err error) {
			live.shared, err = r.stacks.Status(ctx, env.Cluster, env.Shared)
			return err
		})
	}
	err = group.Wait()
	return live, err
}
