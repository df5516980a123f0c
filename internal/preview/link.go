package preview

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"postern.dev/postern/internal/preview/blueprint"
)

// A Link is where one of a blueprint's links leads for one environment. Its JSON is stored.
type Link struct {
	Environment string `json:"environment,omitempty" doc:"The linked environment's id. With none, this is the blueprint's fallback"`
	URL         string `json:"url,omitempty"`
	Namespace   string `json:"namespace,omitempty"`
}

// linking is the part of a record that says what its links should lead to. Where they do lead is in the inventory.
type linking struct {
	// DependsOn names pull requests, as OWNER/NAME#NUMBER.
	DependsOn []string `json:"dependsOn,omitempty"`
	// RetryAt is set when the environment could not be planned with its new links.
	RetryAt time.Time `json:"retryAt,omitzero"`
}

// A linkSource is what decides where an environment's links lead.
type linkSource struct {
	dependsOn []string
	// branch is "" for a fork, whose branch names have nothing to do with the team's, and where the record does not say if it is one.
	branch  string
	current map[string]Link
}

func (e storedEnv) linkSource() linkSource {
	source := linkSource{dependsOn: e.Linking.DependsOn, current: e.Links}
	if e.Sent != nil && !e.Sent.Fork {
		source.branch = e.Vars["branch"]
	}
	return source
}

// A linker finds the environments that links lead to.
type linker struct {
	reporter   *reporter
	blueprints func() map[string]blueprint.Blueprint
}

// resolve gives a target to each of a blueprint's links, from among the records.
func (l linker) resolve(ctx context.Context, bp blueprint.Blueprint, from linkSource, records []envRecord) (map[string]Link, error) {
	links := map[string]Link{}
	for name, link := range bp.Links {
		links[name] = Link{URL: link.Fallback.URL, Namespace: link.Fallback.Namespace}
		other, found := l.choose(link, from, records)
		if !found {
			continue
		}
		seen, err := l.reporter.status(ctx, other)
		if err != nil {
			return nil, fmt.Errorf("the link %s to %s: %w", name, other.Key, err)
		}

		// A URL can be missing for a while, as before its Ingress is written. That is no reason to plan again.
		current := from.current[name]
		switch {
		case seen.URL != nil, seen.Status == Ready, seen.Status == Asleep:
			links[name] = Link{Environment: other.Key, URL: ptr.Deref(seen.URL, ""), Namespace: seen.Namespace}
		case current.Environment == other.Key:
			links[name] = current
		}
	}
	return links, nil
}

// choose picks the environment of a named pull request. If none of that repository is named, it goes by the branch.
// Among several it picks the oldest, so that a new one takes no link away.
func (l linker) choose(link blueprint.Link, from linkSource, records []envRecord) (chosen envRecord, found bool) {
	candidates := slices.DeleteFunc(slices.Clone(records), func(rec envRecord) bool {
		return !isLive(rec) || rec.Value.Blueprint != link.Blueprint
	})
	slices.SortStableFunc(candidates, func(a, b envRecord) int { return a.Value.CreatedAt.Compare(b.Value.CreatedAt) })

	namesRepo := false
	for _, pull := range from.dependsOn {
		repo, _, _ := strings.Cut(pull, "#")
		namesRepo = namesRepo || strings.EqualFold(repo, l.blueprints()[link.Blueprint].Repo)
		for _, rec := range candidates {
			if strings.EqualFold(pull, fmt.Sprintf("%s#%d", rec.Value.Repo, rec.Value.PR)) {
				return rec, true
			}
		}
	}
	if namesRepo || link.NamedOnly || from.branch == "" {
		return envRecord{}, false
	}

	for _, rec := range candidates {
		if rec.Value.linkSource().branch == from.branch {
			return rec, true
		}
	}
	return envRecord{}, false
}

// link settles a pending plan's links. It comes after the fetch, which may be what tells the branch.
func (p *planner) link(ctx context.Context, pending *pendingPlan) error {
	request := pending.request
	if request.command.Action == ActionLink && !sameDesiredState(pending.base, request.relinks) {
		return errSuperseded // the request repeats a push that is no longer the last
	}
	if len(request.blueprint.Links) == 0 {
		return nil
	}

	from := linkSource{dependsOn: pending.dependsOn(pending.base)}
	if !request.sent.Fork {
		from.branch = request.identity.Branch
	}
	if isLive(pending.base) {
		from.current = pending.base.Value.Links
	}
	live, err := p.store.list(ctx, Query{Live: true})
	if err != nil {
		return err
	}
	if pending.links, err = p.linker.resolve(ctx, request.blueprint, from, live.Records); err != nil {
		return err
	}

	request.identity.Links = map[string]blueprint.Address{}
	for name, link := range pending.links {
		request.identity.Links[name] = blueprint.Address{URL: link.URL, Namespace: link.Namespace}
	}
	return nil
}

// dependsOn gives the pull requests that a provision names. A command keeps those of the record.
func (p *pendingPlan) dependsOn(rec envRecord) []string {
	if p.request.command.Action != "" && isLive(rec) {
		return rec.Value.Linking.DependsOn
	}
	return p.request.identity.DependsOn
}

// storeLinks puts the links in the plan, with the files that planning it again would need and could not fetch.
func (p *pendingPlan) storeLinks() {
	if len(p.links) > 0 {
		p.plan.Inventory.Links, p.plan.Upload = p.links, p.request.sent.Upload
	}
}

// recordLinking comes after [pendingPlan.renew], and previous is the record from before that.
func (p *pendingPlan) recordLinking(env *storedEnv, previous envRecord) {
	env.Linking = linking{DependsOn: p.dependsOn(previous)}
	if p.request.command.Action == ActionLink {
		env.ExpiresAt = previous.Value.ExpiresAt // nobody has pushed, so the expiry is not put off
	}
}
