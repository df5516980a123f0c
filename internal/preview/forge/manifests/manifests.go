// Package manifests fetches a blueprint's files from its forge. Webhooks and
// provision both come through here, so the rules on closed pull requests and
// forks hold for both. Start at Fetcher.Fetch.
package manifests

import (
	"cmp"
	"context"
	"fmt"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/preview/forge"
	"postern.dev/postern/internal/preview/source"
)

// A Fetcher looks up a forge's client by name. Its Fetch method makes it a [preview.Fetcher].
type Fetcher func(ctx context.Context, forge string) (*forge.Client, error)

// Fetch downloads the request's commit, or the blueprint's separate repo at its ref.
func (f Fetcher) Fetch(ctx context.Context, b blueprint.Blueprint, request blueprint.Request) (preview.Checkout, error) {
	client, err := f(ctx, b.Forge)
	if err != nil {
		return preview.Checkout{}, err
	}
	checkout := preview.Checkout{SHA: request.SHA, Branch: request.Branch}
	if request.PR != 0 {
		checkout, err = checkPullRequest(ctx, client, b, request)
		if err != nil {
			return preview.Checkout{}, err
		}
	}
	if !b.NeedsFiles() {
		return checkout, nil
	}
	// A fork's commits can be read in the repo that its pull request is for.
	repo, ref := b.Repo, cmp.Or(checkout.SHA, checkout.Branch)
	if b.ManifestRepo != "" {
		repo, ref = b.ManifestRepo, b.Ref
	}
	checkout.Tree, err = download(ctx, client, repo, ref)
	return checkout, err
}

// checkPullRequest asks the forge whether a pull request's commit may be deployed.
func checkPullRequest(
	ctx context.Context, client *forge.Client, b blueprint.Blueprint, request blueprint.Request,
) (preview.Checkout, error) {
	name := fmt.Sprintf("pull request %s#%d", b.Repo, request.PR)
	pull, err := client.PullRequest(ctx, b.Repo, request.PR)
	if err != nil {
		return preview.Checkout{}, explainMissing(err, name)
	}
	if pull.Closed {
		return preview.Checkout{}, fault.Conflict.Errorf("%s is closed", name)
	}
	if pull.Commit, err = chooseCommit(ctx, client, b.PullRequests, pull, request); err != nil {
		return preview.Checkout{}, err
	}
	approved, err := client.Approved(ctx, pull)
	if err != nil {
		return preview.Checkout{}, err
	}
	if !approved {
		approval := forge.ApprovalFor(pull.Commit)
		return preview.Checkout{}, fault.Conflict.Errorf("%s is from a fork, so a maintainer must first comment %q", name, approval)
	}
	if request.Commits == blueprint.CheckedCommits {
		err = requireCheck(ctx, client, pull, b.PullRequests.WaitForCheck)
	}
	return preview.Checkout{SHA: pull.Commit, Branch: pull.Branch, Fork: pull.Fork, DependsOn: pull.DependsOn}, err
}

func download(ctx context.Context, client *forge.Client, repo, ref string) (*source.Tree, error) {
	archive, err := client.Archive(ctx, repo, ref)
	if err != nil {
		return nil, explainMissing(err, cmp.Or(ref, "the default branch")+" of "+repo)
	}
	defer archive.Close()
	return source.FromArchive(ctx, archive)
}

func explainMissing(err error, what string) error {
	if forge.IsNotFound(err) {
		return fault.NotFound.Errorf("%s does not exist, or the forge's token may not see it", what)
	}
	return err
}
