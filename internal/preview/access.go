package preview

import (
	"context"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/identity/caller"
)

// checkReach refuses a caller whose role does not hold in an environment's repository. It does not say which that is.
func checkReach(ctx context.Context, rec envRecord) error {
	if rec.Exists() && !caller.Reaches(ctx, rec.Value.Repo) {
		return fault.Denied.Errorf("%s does not have the role for this in the repository of %s", caller.Name(ctx), rec.Key)
	}
	return nil
}

// authorize refuses a request that would use or change what is not of the caller's repositories.
// It comes before the request is checked, since those errors describe the blueprint.
func (p *planner) authorize(ctx context.Context, request Request) error {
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
	case request.UpdateSingletons:
		return fault.Denied.Errorf("only an admin may update singletons, which other repositories share")
	}
	return nil
}
