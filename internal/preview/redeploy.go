package preview

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/kube/object"
	"postern.dev/postern/internal/preview/blueprint"
)

// redeploysAnnotation is on pod templates, so that raising it rolls their pods.
const redeploysAnnotation = "postern.dev/redeploys"

// redeploy plans an environment again, as a command would have it. If its manifests cannot be fetched, it reuses the stored plan.
func (m *Manager) redeploy(ctx context.Context, rec envRecord, identity blueprint.Request, command Command) (Environment, error) {
	ctx, release := withMemory(ctx)
	defer release()
	bp, err := m.planner.recordedBlueprint(identity.Blueprint)
	if err != nil {
		return Environment{}, err
	}

	var result Environment
	uploaded := repeatsLastPush(rec, bp) && rec.Value.Sent != nil && rec.Value.Sent.Files
	if uploaded || identity.Blueprint == "" || bp.Forge == "" && bp.NeedsFiles() {
		result, err = m.redeployStored(ctx, rec, bp, command)
	} else {
		result, err = m.redeployFetched(ctx, identity, command)
	}
	if errors.Is(err, errAlreadyRun) {
		return m.Resume(ctx, rec.Key)
	}
	return result, err
}

func (m *Manager) redeployFetched(ctx context.Context, identity blueprint.Request, command Command) (Environment, error) {
	request, err := m.planner.checkRequest(Request{Blueprint: identity.Blueprint, Repo: identity.Repo, PR: identity.PR, Key: identity.Key})
	if err != nil {
		return Environment{}, err
	}
	request.command = command
	return m.provision(ctx, request)
}

func (m *Manager) redeployStored(ctx context.Context, rec envRecord, bp blueprint.Blueprint, command Command) (Environment, error) {
	for {
		pending, err := m.planner.reuse(ctx, rec, bp, command)
		if err != nil {
			return Environment{}, err
		}
		saved, err := m.store.save(ctx, pending)
		if err == nil {
			return m.reconcile(ctx, saved, headStart{plan: pending.plan})
		}
		if !errors.Is(err, errOutdated) {
			return Environment{}, err
		}
		if rec, err = m.store.find(ctx, rec.Key); err != nil {
			return Environment{}, err
		}
	}
}

// reuse makes a pending plan of the stored one.
func (p *planner) reuse(ctx context.Context, rec envRecord, bp blueprint.Blueprint, command Command) (*pendingPlan, error) {
	if !isLive(rec) {
		return nil, errTornDown(rec.Key)
	}
	if command.Action != ActionRedeploy && command.Action != ActionReset {
		return nil, fault.Conflict.Errorf(
			"%s needs the manifests of %s, which came as files and are not kept; run provision with --var or --sha", command.Action, rec.Key)
	}

	lifetime, _ := bp.Lifetime(0) // the default is always allowed
	request := &checkedRequest{identity: rec.Value.identity(), blueprint: bp, lifetime: lifetime, command: command}
	pending := &pendingPlan{request: request, base: rec, summary: rec.Value.summary}
	if err := pending.applyOverrides(); err != nil {
		return nil, err
	}
	var err error
	if pending.target, err = p.clusters.target(ctx, rec.Value.Cluster, rec.Key); err != nil {
		return nil, err
	}
	if pending.plan, err = p.store.loadPlan(ctx, rec.Value); err != nil {
		return nil, err
	}
	if command.Action == ActionReset && pending.plan.upgradesChart() {
		return nil, fault.Conflict.Errorf(
			"the stored plan of %s upgrades a chart, so it lacks the install hooks; tear it down and provision it again", rec.Key)
	}

	pending.plan.setRedeploys(pending.target.owner, pending.overrides.Redeploys)
	pending.encoded, err = json.Marshal(pending.plan)
	return pending, err
}

func (s *storedPlan) upgradesChart() bool {
	for _, release := range s.Releases {
		if release.Upgrade {
			return true
		}
	}
	return false
}

// setRedeploys makes the plan differ with each redeploy, so that failed Jobs run again, and restarts its long-running pods.
func (s *storedPlan) setRedeploys(owner apply.Owner, count int) {
	if count == 0 {
		return
	}
	s.Redeploys = count
	for index, it := range s.Inventory.Items {
		template := object.Map(s.Manifests[index], "spec", "template")
		if it.GroupKind().Group != "apps" || template == nil {
			continue
		}
		object.EnsureMap(object.EnsureMap(template, "metadata"), "annotations")[redeploysAnnotation] = strconv.Itoa(count)
		s.Inventory.Items[index].Hash = owner.Prepare(s.Manifests[index]).Hash
	}
}
