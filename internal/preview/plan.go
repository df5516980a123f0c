package preview

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/preview/source"
	"postern.dev/postern/internal/preview/stack"
	"postern.dev/postern/plan"
)

// A storedPlan is all that one push asks for. A request whose plan encodes to the stored bytes is not a new push.
type storedPlan struct {
	Inventory inventory `json:"outline"`
	// Manifests has one for each item, at the same index, and null for a copied Secret.
	Manifests []map[string]any   `json:"manifests"`
	Shared    []plan.Declaration `json:"shared,omitempty"`
	// Upload is kept only where the environment has links, which may have it planned again.
	Upload source.Upload `json:"upload,omitzero"`
	// Releases are by the chart's folder.
	Releases  map[string]source.Release `json:"releases,omitempty"`
	Redeploys int                       `json:"redeploys,omitempty"`
}

func newStoredPlan(
	request *checkedRequest, owner apply.Owner, planned *plan.Plan, vars map[string]string, releases map[string]source.Release,
) *storedPlan {
	bp, namespace := request.blueprint, planned.Namespace.Object()
	stored := &storedPlan{Shared: planned.Shared, Inventory: inventory{
		Namespace: namespace.GetName(), Labels: namespace.GetLabels(), Annotations: namespace.GetAnnotations(),
		Vars: vars, URL: bp.URLRule(planned), Grace: bp.Grace, Shared: stack.Names(planned.Shared),
	}}

	if !request.sent.Fork || bp.CopySecretsToForks {
		for _, name := range planned.CopiedSecrets {
			ref := apply.Ref{Type: apply.Type{APIVersion: "v1", Kind: "Secret"}, Namespace: namespace.GetName(), Name: name}
			stored.add(item{Ref: ref, Copied: true}, nil)
		}
	}

	indexes := map[string]int{}
	for _, declaration := range planned.Objects {
		object := owner.Prepare(declaration.Props)
		it := item{Ref: object.Ref, itemStatus: itemStatus{Hash: object.Hash}}
		for _, id := range declaration.DependsOn {
			if index, found := indexes[id]; found {
				it.DependsOn = append(it.DependsOn, index)
			}
			it.NeedsStack = it.NeedsStack || slices.ContainsFunc(planned.Shared, func(shared plan.Declaration) bool { return shared.ID == id })
		}
		for _, id := range declaration.Follows {
			it.Follows = append(it.Follows, indexes[id])
		}
		if declared := declaration.Hook; declared != nil {
			it.Hook = hook{Hook: *declared}
			if declared.IsHelm() {
				it.Hook.Revision = releases[declared.Chart].Revision
			}
		}
		indexes[declaration.ID] = len(stored.Manifests)
		stored.add(it, declaration.Props)
	}
	return stored
}

func (s *storedPlan) add(it item, manifest map[string]any) {
	s.Inventory.Items = append(s.Inventory.Items, it)
	s.Manifests = append(s.Manifests, manifest)
}

// object gives what to apply for the item at an index.
func (s *storedPlan) object(index int, owner apply.Owner, copies secretCopies) apply.Object {
	if copied, found := copies[index]; found {
		return copied
	}
	return owner.Prepare(s.Manifests[index])
}

// A pendingPlan is a request that has been planned and has passed every check, but is not stored yet.
type pendingPlan struct {
	request *checkedRequest
	// base is the record as it was before planning. It need not exist.
	base    envRecord
	target  target
	plan    *storedPlan
	encoded []byte
	copies  secretCopies
	links   map[string]Link
	// secrets starts as the environment's generated values, and gains those that planning makes.
	secrets blueprint.Secrets
	// secretsErr is why they could not be read, which the plan would report as a fault of the manifests.
	secretsErr error
	// lastTeardown is the version of the environment's [teardown] before planning, if it was not live.
	lastTeardown string
	// overrides, sent and summary go into the record with the plan.
	overrides overrides
	sent      sentRequest
	summary   summary

	// These are for the reply alone.
	rewrites []plan.Change
	warnings []Finding
}

// isPush reports whether the plan differs from the one that is stored.
func (p *pendingPlan) isPush() bool { return !p.continues() || !p.base.Value.Plan.Holds(p.encoded) }

// countsTowardsLimit reports whether the plan adds an environment to a blueprint that has maxEnvironments.
func (p *pendingPlan) countsTowardsLimit() bool {
	return !isLive(p.base) && p.request.blueprint.MaxEnvironments != 0
}

// checkStillApplies compares the record that planning started from with the one that is about to be replaced.
func (p *pendingPlan) checkStillApplies(latest envRecord) error {
	createdMeanwhile := latest.Exists() && latest.Value.UID != p.base.Value.UID
	switch {
	case createdMeanwhile && !p.request.identifies(latest.Value): // two ids collide, and the other may be another repository's
		return errOutdated
	case !isLive(latest) && (isLive(p.base) || createdMeanwhile):
		return fault.Conflict.Errorf("environment %s was torn down while this push was being planned", latest.Key)
	case isLive(latest) && (latest.Value.Namespace != p.plan.Inventory.Namespace || latest.Value.Cluster != p.target.cluster):
		return errOutdated
	case isLive(latest) && p.hasGeneratedValues() && !sameDesiredState(latest, p.base):
		return errOutdated
	case isLive(latest) && p.overtakenBy(latest):
		return errOutdated
	}
	return nil
}

// hasGeneratedValues reports whether the plan builds on the one before it, and so must not replace any other.
func (p *pendingPlan) hasGeneratedValues() bool { return len(p.plan.Releases)+len(p.secrets) > 0 }

// encode sets encoded. An environment that has no stored releases is not pushed to merely to give it some.
func (p *pendingPlan) encode(releases map[string]source.Release) (err error) {
	if p.encoded, err = json.Marshal(p.plan); err == nil && len(releases) > 0 && p.isPush() {
		p.plan.Releases = releases
		p.encoded, err = json.Marshal(p.plan)
	}
	if err != nil {
		return fmt.Errorf("encode the plan: %w", err)
	}
	return nil
}

// renew sets a record's summary and expiry. If the environment is new, torn down or reset, it first starts the record afresh.
func (p *pendingPlan) renew(rec *envRecord, now time.Time) {
	if !isLive(*rec) || p.request.command.Action == ActionReset {
		id := p.request.identity
		rec.Value = storedEnv{
			Blueprint: id.Blueprint, Repo: id.Repo, PR: id.PR, Key: id.Key, Cluster: p.target.cluster,
			UID: strings.ToLower(rand.Text()[:10]), CreatedAt: now, Types: rec.Value.Types, History: rec.Value.History,
		}
	}
	rec.Value.summary = p.summary
	rec.Value.ExpiresAt = expiry(now, p.request.lifetime)
}
