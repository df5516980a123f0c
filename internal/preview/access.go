package preview

import (
	"context"
	"slices"
	"strings"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/identity/caller"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/preview/source/chartrepo"
)

const foreignEnvironment = "an environment that is not this repository's"

// checkReach refuses a caller whose role does not hold in an environment's repository. It does not say which that is.
func checkReach(ctx context.Context, rec envRecord) error {
	if rec.Exists() && !caller.Reaches(ctx, rec.Value.Repo) {
		return fault.Denied.Errorf("%s does not have the role for this in the repository of %s", caller.Name(ctx), rec.Key)
	}
	return nil
}

// authorize refuses a request that would use or change what is not of the caller's repositories.
// It comes before the request is checked, since those errors describe the blueprint. It also names the environment for the audit line.
func (p *planner) authorize(ctx context.Context, request Request) error {
	if _, identity, err := request.Match(p.blueprints()); err == nil {
		caller.Concerning(ctx, identity.ID())
	}
	if caller.IsAdmin(ctx) {
		return nil
	}
	name, bp := caller.Name(ctx), p.blueprints()[request.Blueprint]
	switch {
	case (request.Blueprint != "" || bp.Repo != "") && !caller.Reaches(ctx, bp.Repo):
		return fault.Denied.Errorf("there is no blueprint %.80q for a repository in which %s is a developer", request.Blueprint, name)
	case bp.Repo == "" && request.Key != "":
		// Such an id does not depend on the repository, so one repository could take another's.
		return fault.Denied.Errorf("only an admin may give a key with a blueprint that has no repo")
	case bp.Repo == "" && !caller.Reaches(ctx, request.Repo):
		return fault.Denied.Errorf("%s is not a developer in the repository %.80q", name, request.Repo)
	case bp.Repo == "" && givesAccess(bp):
		return fault.Denied.Errorf("the default blueprint has copySecrets, links or a chart repository's password, "+
			"so only an admin may use it; name a blueprint whose repo is %.80s", request.Repo)
	case request.UpdateSingletons:
		return fault.Denied.Errorf("only an admin may update singletons, which other repositories share")
	}
	return nil
}

// recordedBlueprint finds the blueprint that an environment has. Its error lists no others, which may be other repositories'.
func (p *planner) recordedBlueprint(name string) (blueprint.Blueprint, error) {
	bp, err := findBlueprint(p.blueprints(), name)
	if err != nil {
		return bp, fault.Invalid.Errorf("there is no blueprint %.80q any more; tear the environment down, or have an admin put it back", name)
	}
	return bp, nil
}

// givesAccess reports whether whoever writes a blueprint's manifests gets something that is not theirs.
func givesAccess(bp blueprint.Blueprint) bool {
	hasPassword := func(repository chartrepo.Repository) bool { return !repository.Password.IsZero() }
	return len(bp.CopySecrets) > 0 || len(bp.Links) > 0 || slices.ContainsFunc(bp.Helm.Repositories, hasPassword)
}

// authorizeHosts refuses a new host that is another repository's environment's, for the plan could take its visitors.
func authorizeHosts(ctx context.Context, pending *pendingPlan, hosts []string, listLive liveLister) error {
	if isLive(pending.base) {
		hosts = slices.DeleteFunc(slices.Clone(hosts), func(host string) bool { return slices.Contains(pending.base.Value.Hosts, host) })
	}
	if caller.IsAdmin(ctx) || len(hosts) == 0 {
		return nil
	}
	live, err := listLive()
	if err != nil {
		return err
	}
	for _, other := range live.Records {
		if other.Value.Cluster != pending.target.cluster || caller.Reaches(ctx, other.Value.Repo) {
			continue
		}
		for _, host := range other.Value.Hosts {
			if slices.Contains(hosts, host) {
				return fault.Denied.Errorf("the host %s is taken by %s; give each its own with the blueprint's url.host", host, foreignEnvironment)
			}
		}
	}
	return nil
}

// nameFor names an environment to the viewers of a repository, who may not learn the ids of another's.
func (s *store) nameFor(ctx context.Context, id, repo string) string {
	rec, err := s.records.Get(ctx, id)
	if err != nil || !rec.Exists() || !strings.EqualFold(rec.Value.Repo, repo) {
		return foreignEnvironment
	}
	return "environment " + id
}
