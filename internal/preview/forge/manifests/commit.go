package manifests

import (
	"context"
	"strings"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/preview/forge"
	"postern.dev/postern/internal/preview/forge/trigger"
)

// chooseCommit gives the commit that a request asks for, if its rule allows that one.
func chooseCommit(
	ctx context.Context, client *forge.Client, rules trigger.Rules, pull forge.PullRequest, request blueprint.Request,
) (commit string, err error) {
	switch {
	case strings.HasPrefix(pull.Commit, request.SHA):
		return pull.Commit, nil
	case request.Commits == blueprint.CheckedCommits:
		return findCommit(ctx, client, pull, request.SHA)
	case request.Commits == blueprint.AnyCommit, rules.SkipReason(pull.BaseBranch, pull.Labels, pull.Draft) != "":
		return request.SHA, nil
	}

	if len(rules.Paths) > 0 {
		touched, err := client.Touches(ctx, pull, rules.Paths.Match)
		if err != nil || !touched {
			return request.SHA, err
		}
	}
	return "", fault.Conflict.Errorf(
		"%.12s is not the pull request's newest commit, %.7s, which would replace it; to keep an earlier one, pin it", request.SHA, pull.Commit)
}

// findCommit looks only among the pull request's own, since a forge also serves the commits of every fork.
func findCommit(ctx context.Context, client *forge.Client, pull forge.PullRequest, prefix string) (string, error) {
	found, err := client.FindCommits(ctx, pull, prefix)
	switch {
	case err != nil:
		return "", err
	case len(found) == 0:
		return "", fault.Conflict.Errorf("%.12s is not a commit of this pull request", prefix)
	case len(found) > 1:
		return "", fault.Conflict.Errorf("%d commits of this pull request begin with %s; give more of the hash", len(found), prefix)
	}
	return found[0], nil
}

// requireCheck keeps a command from deploying a commit that a push would not have.
func requireCheck(ctx context.Context, client *forge.Client, pull forge.PullRequest, check string) error {
	if check == "" {
		return nil
	}
	state, err := client.Check(ctx, pull, check)
	if err == nil && state != forge.Passed {
		return fault.Conflict.Errorf("the check %s has not passed on %.7s", check, pull.Commit)
	}
	return err
}
