package preview

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/kube/typecheck"
	"postern.dev/postern/internal/preview/stack"
	"postern.dev/postern/internal/state/record"
	"postern.dev/postern/plan"
)

// capLease bounds how long a killed process keeps others from a blueprint's last places.
const capLease = 10 * time.Second

// errMoved means that the environment came to live elsewhere while a plan was being made for it.
var errMoved = errors.New("the environment has another namespace")

// A draft is an order that is planned and judged, and not yet recorded.
type draft struct {
	*order
	site
	// known is the record that the draft started from.
	known    entry
	cluster  string
	plan     *storedPlan
	encoded  []byte
	rewrites []plan.Change
	warnings []Finding
}

// Provision records a plan and writes all of it that needs no waiting. Nothing
// is written unless the whole plan is valid and allowed. Repeating a request
// renews the environment's life, and goes on from the record.
func (m *Manager) Provision(ctx context.Context, request Request) (Environment, error) {
	o, err := m.accept(request)
	if err != nil {
		return Environment{}, err
	}
	for {
		if described, err := m.provision(ctx, o); !errors.Is(err, errMoved) {
			return described, err
		}
	}
}

func (m *Manager) provision(ctx context.Context, o *order) (Environment, error) {
	d, err := m.draft(ctx, o)
	if err != nil {
		return Environment{}, err
	}
	var described Environment
	if o.DryRun {
		described, err = m.rehearse(ctx, d)
	} else {
		described, err = m.carryOut(ctx, d)
	}
	if err != nil {
		return Environment{}, err
	}
	described.Rewrites, described.Findings = d.rewrites, d.warnings
	return described, nil
}

// draft does everything that can refuse an order, and writes nothing.
func (m *Manager) draft(ctx context.Context, o *order) (_ *draft, err error) {
	// The record is read first, so that a teardown during any of this is noticed.
	d := &draft{order: o}
	if d.known, err = m.records.Get(ctx, o.identity.ID()); err != nil {
		return nil, err
	}
	if d.known.Exists() && !d.isFor(d.known.Value) {
		return nil, fault.Conflict.Errorf("the id %s is taken by another environment; give this one a key", d.known.Key)
	}
	if !isLive(d.known) { // before the fetch, or a queued pull request would be downloaded at every retry
		if err := m.checkCap(ctx, d); err != nil {
			return nil, err
		}
	}
	if err := m.fetch(ctx, o); err != nil {
		return nil, err
	}
	// A live environment stays where it is, whatever its blueprint has come to say.
	namespace, cluster := d.known.Value.Namespace, d.known.Value.Cluster
	if !isLive(d.known) {
		if namespace, err = o.recipe.NamespaceFor(o.identity); err != nil {
			return nil, err
		}
		cluster = o.recipe.Cluster
	}
	if d.site, err = m.site(ctx, d.known.Key, cluster); err != nil {
		return nil, o.blameOperator(err)
	}
	planned, variables, err := m.planFor(ctx, o, d.site, namespace)
	if err != nil {
		return nil, err
	}
	if d.warnings, err = m.judge(ctx, o, cluster, planned); err != nil {
		return nil, err
	}
	d.cluster, d.rewrites = cluster, planned.Changes
	d.plan = newStoredPlan(d.owner, planned, o.recipe, variables.Values, !o.Fork || o.recipe.CopySecretsToForks)
	if d.encoded, err = json.Marshal(d.plan); err != nil {
		return nil, fmt.Errorf("encode the plan: %w", err)
	}
	if err := d.checkTypes(ctx, planned); err != nil {
		return nil, err
	}
	return d, m.checkFeasible(ctx, d)
}

// checkTypes refuses the fields that the cluster would. A plan that is already the wish has been through this.
func (d *draft) checkTypes(ctx context.Context, planned *plan.Plan) error {
	if d.known.Value.Plan.Holds(d.encoded) {
		return nil
	}
	shared, own := typecheck.Check(planned.Shared), typecheck.Check(planned.Objects)
	if len(shared)+len(own) == 0 {
		return nil
	}
	version, err := d.client.Version(ctx)
	if err != nil {
		return fmt.Errorf("read the version of %s: %w", clusterName(d.cluster), err)
	}
	return cmp.Or(d.blameOperator(shared.On(version.GitVersion).Err()), own.On(version.GitVersion).Err())
}

// isFor guards against two identities whose short hashes collide.
func (d *draft) isFor(r environment) bool {
	id := d.identity
	return r.Blueprint == id.Blueprint && r.Key == id.Key && r.PR == id.PR && (id.Key != "" || strings.EqualFold(r.Repo, id.Repo))
}

func (m *Manager) checkFeasible(ctx context.Context, d *draft) error {
	if !isLive(d.known) {
		namespace, err := d.namespace(ctx, d.plan.Outline.Namespace)
		if err != nil {
			return err
		}
		if m.tenureOf(namespace, d.known) == foreign {
			return errForeignNamespace(namespace.Name)
		}
	}
	if _, err := m.copiesOf(ctx, d.owner, d.plan.Outline.Items); err != nil {
		return err
	}
	return m.options.Stacks.Check(ctx, d.stackWish())
}

func (d *draft) stackWish() stack.Wish {
	return stack.Wish{Cluster: d.cluster, Shared: d.plan.Shared, Update: d.UpdateSingletons}
}

func (m *Manager) checkCap(ctx context.Context, d *draft) error {
	limit := d.recipe.MaxEnvironments
	if limit == 0 {
		return nil
	}
	live, err := m.records.List(ctx, record.Query{Where: map[string]string{"blueprint": d.Blueprint, "live": "true"}})
	others := len(live.Unreadable)
	for _, e := range live.Records {
		if e.Key != d.known.Key {
			others++
		}
	}
	if err == nil && others >= limit {
		return fault.Conflict.Errorf("there are already %d live environments of this blueprint, and its maxEnvironments is %d; tear one down first", others, limit)
	}
	return err
}

func (m *Manager) carryOut(ctx context.Context, d *draft) (Environment, error) {
	if err := m.options.Stacks.Declare(ctx, d.stackWish()); err != nil {
		return Environment{}, err
	}
	var recorded entry
	environment := func(ctx context.Context) (err error) {
		recorded, err = m.record(ctx, d)
		return err
	}
	var err error
	if isLive(d.known) || d.recipe.MaxEnvironments == 0 {
		err = environment(ctx)
	} else {
		err = m.locks.Hold(ctx, "cap:"+d.Blueprint, capLease, func(ctx context.Context) error {
			if err := m.checkCap(ctx, d); err != nil {
				return err
			}
			return environment(ctx)
		})
	}
	if err != nil {
		return Environment{}, err
	}
	return m.advance(ctx, recorded, d.plan)
}

// record stores the plan, and then the record that names it.
func (m *Manager) record(ctx context.Context, d *draft) (entry, error) {
	// A process that is held up for longer must not name chunks that a sweep has taken.
	ctx, cancel := context.WithTimeout(ctx, record.ChunkGrace/3)
	defer cancel()
	var written, obsolete record.ChunkRef
	recorded, err := m.amend(ctx, d.known, func(e *entry) (err error) {
		if err := d.checkStillWanted(*e); err != nil {
			return err
		}
		before := e.Value.ExpiresAt
		if !isLive(*e) {
			e.Value = d.newLife(e.Value, m.now())
		}
		// Only a stated ttl can cut short a life that someone has extended.
		if e.Value.ExpiresAt = m.expiry(d.lifetime); d.TTL == "" && isLive(d.known) {
			e.Value.ExpiresAt = latest(e.Value.ExpiresAt, before)
		}
		if e.Value.Plan.Holds(d.encoded) {
			return nil
		}
		if written.Name == "" {
			written, err = m.plans.Put(ctx, e.Key, d.encoded)
		}
		obsolete = e.Value.Plan
		e.Value.push(d.plan.Outline, written, m.now())
		return err
	})
	if err != nil {
		return entry{}, err // the write may have happened, so the chunks are left to the sweep
	}
	for _, ref := range []record.ChunkRef{obsolete, written} {
		if ref != recorded.Value.Plan {
			m.plans.Discard(ctx, ref)
		}
	}
	return recorded, nil
}

// checkStillWanted compares the record that a draft began with to the one that it would replace.
func (d *draft) checkStillWanted(e entry) error {
	switch {
	case !isLive(e) && (isLive(d.known) || e.Value.Life != d.known.Value.Life && e.Exists()):
		return fault.Conflict.Errorf("environment %s was torn down while this push was being planned", e.Key)
	case isLive(e) && (e.Value.Namespace != d.plan.Outline.Namespace || e.Value.Cluster != d.cluster):
		return errMoved
	}
	return nil
}

func (d *draft) newLife(previous environment, now time.Time) environment {
	id := d.identity
	return environment{
		Blueprint: id.Blueprint, Repo: id.Repo, PR: id.PR, Key: id.Key, Cluster: d.cluster,
		Life: strings.ToLower(rand.Text()[:10]), CreatedAt: now, Types: previous.Types,
	}
}

// push makes a plan the wish. Seals carry over, so that what has not changed is not written.
func (r *environment) push(next outline, chunks record.ChunkRef, now time.Time) {
	seals := make(map[apply.Key]string, len(r.Items))
	for _, it := range r.Items {
		seals[it.Key()] = it.Seal
	}
	items := make([]item, len(next.Items))
	for index, it := range next.Items {
		it.Seal = seals[it.Key()]
		items[index] = it
	}
	r.outline, r.Plan, r.Problem = next, chunks, apply.Problem{}
	r.Items, r.Types = items, typesOf(items, r.Types)
	r.Push, r.PushedAt = r.Push+1, now
}
