package preview

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/preview/blueprint"
)

// overrides are what people have chosen for one environment. They apply to every push, and end with a teardown.
type overrides struct {
	// Pin is the whole hash of the only commit that may be deployed.
	Pin       string            `json:"pin,omitempty"`
	Vars      map[string]string `json:"vars,omitempty"`
	Redeploys int               `json:"redeploys,omitempty"`
}

func (o overrides) equal(other overrides) bool {
	return o.Pin == other.Pin && o.Redeploys == other.Redeploys && maps.Equal(o.Vars, other.Vars)
}

// A sentRequest is what a command needs of the last provision in order to repeat it.
type sentRequest struct {
	Files bool              `json:"files,omitempty"`
	Fork  bool              `json:"fork,omitempty"`
	Vars  map[string]string `json:"vars,omitempty"`
}

// lastRequest gives Sent. For a record that has none, the variables are those that differ from what the blueprint gives.
func (e storedEnv) lastRequest(bp blueprint.Blueprint) sentRequest {
	if e.Sent != nil {
		return *e.Sent
	}
	identity := e.identity()
	identity.SHA, identity.Branch = e.Vars["sha"], e.Vars["branch"]
	defaults, _ := bp.Variables(identity, e.Namespace) // planning meets the same error
	vars := maps.Clone(e.Vars)
	maps.DeleteFunc(vars, func(name, value string) bool { return blueprint.IsBuiltIn(name) || defaults.Values[name] == value })

	// The forge says whether a pull request is a fork's. For a key, only the lack of copied Secrets does.
	hasCopies := slices.ContainsFunc(e.Items, func(it item) bool { return it.Copied })
	return sentRequest{Vars: vars, Fork: e.PR == 0 && len(bp.CopySecrets) > 0 && !hasCopies}
}

// continues reports whether the plan builds on an earlier push, with its data and its generated values.
func (p *pendingPlan) continues() bool {
	return isLive(p.base) && p.request.command.Action != ActionReset
}

// applyOverrides settles the request's commit and variables, and the overrides that will be stored with its plan.
func (p *pendingPlan) applyOverrides() error {
	request := p.request
	if p.base.Value.hasRun(request.command.Key) {
		return errAlreadyRun
	}
	if isLive(p.base) {
		p.overrides = p.base.Value.Overrides
	}
	p.overrides.Vars = merged(p.overrides.Vars)
	p.sent = sentRequest{Files: request.sent.hasFiles(), Fork: request.sent.Fork, Vars: request.sent.Vars}

	apply := p.applyCommand
	if request.command.Action == "" {
		apply = p.applyProvision
	}
	if err := apply(); err != nil {
		return err
	}

	request.identity.SHA = cmp.Or(p.overrides.Pin, request.sent.SHA)
	request.identity.Vars = merged(p.sent.Vars, p.overrides.Vars)
	if p.overrides.Pin != "" || request.command.Action != "" {
		request.identity.Commits = blueprint.CheckedCommits
	}
	return request.identity.Validate()
}

func (p *pendingPlan) applyProvision() error {
	request, pin := p.request, p.overrides.Pin
	if pin != "" && (request.sent.hasFiles() || !strings.HasPrefix(pin, request.sent.SHA)) {
		return fault.Conflict.Errorf("environment %s is pinned to %.7s; unpin it first", p.base.Key, pin)
	}
	if !followsForge(request.blueprint, request.identity.PR) {
		return nil
	}

	// The forge's next event would undo any other commit, and drop the variables unless they are kept.
	maps.Copy(p.overrides.Vars, p.sent.Vars)
	p.sent.Vars = nil
	if !request.sent.DryRun {
		request.identity.Commits = blueprint.NewestCommit
	}
	return nil
}

// repeatsLastPush reports whether a command starts from the record's commit and variables. It does so even after a teardown,
// unless the forge's events say what to deploy.
func repeatsLastPush(rec envRecord, bp blueprint.Blueprint) bool {
	return isLive(rec) || rec.Exists() && !followsForge(bp, rec.Value.PR)
}

func followsForge(bp blueprint.Blueprint, pr int) bool {
	return bp.Forge != "" && !bp.PullRequests.Manual && pr != 0
}

func (p *pendingPlan) applyCommand() error {
	request, env := p.request, p.base.Value
	if repeatsLastPush(p.base, request.blueprint) {
		p.sent = env.lastRequest(request.blueprint)
		request.sent.Fork = p.sent.Fork
		request.sent.SHA, request.identity.Branch = env.Vars["sha"], env.Vars["branch"]
	}

	switch command := request.command; command.Action {
	case ActionRedeploy:
		p.overrides.Redeploys++
	case ActionPush:
		request.sent.SHA = ""
	case ActionPin:
		if request.identity.PR == 0 || request.blueprint.Forge == "" {
			return fault.Conflict.Errorf("environment %s is not that of a pull request on a forge, so it has no commits to pin", p.base.Key)
		}
		p.overrides.Pin, request.sent.SHA = command.SHA, ""
	case ActionSet:
		maps.Copy(p.overrides.Vars, command.Vars)
		return checkSettable(request.blueprint, slices.Sorted(maps.Keys(command.Vars)))
	case ActionUnset:
		for _, name := range command.Names {
			if _, set := p.overrides.Vars[name]; !set {
				return fault.Invalid.Errorf("the variable %.80q has not been set", name)
			}
			delete(p.overrides.Vars, name)
		}
	}
	return nil
}

func checkSettable(bp blueprint.Blueprint, names []string) error {
	for _, name := range names {
		if !slices.Contains(bp.Settable, name) {
			return fault.Invalid.Errorf("%.80q cannot be set; the blueprint offers: %s", name, cmp.Or(strings.Join(bp.Settable, ", "), "none"))
		}
	}
	return nil
}

// overtakenBy reports whether a newer record has changed what the overrides were worked out from.
func (p *pendingPlan) overtakenBy(latest envRecord) bool {
	command := p.request.command
	changed := !latest.Value.Overrides.equal(p.base.Value.Overrides)
	return changed || command.Action != "" && (!sameDesiredState(latest, p.base) || latest.Value.hasRun(command.Key))
}

// recordRequest stores the overrides, and notes in the history a command or a new plan. It comes after the plan has been set.
func (p *pendingPlan) recordRequest(ctx context.Context, env *storedEnv, now time.Time, newPlan bool) {
	command := p.request.command
	env.Overrides, env.Sent = p.overrides, &p.sent
	if command.Action == ActionPin {
		env.Overrides.Pin = p.request.identity.SHA // the forge has given the whole hash
	}
	switch {
	case command.Action != "":
		env.addHistory(ctx, now, command.Action, command.detail())
	case newPlan && env.Generation == 1:
		env.addHistory(ctx, now, ActionCreate, "")
	case newPlan:
		env.addHistory(ctx, now, ActionPush, "")
	}
}

// merged makes a new map, in which a later entry replaces an earlier one.
func merged(layers ...map[string]string) map[string]string {
	all := map[string]string{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	return all
}
