package forge

import (
	"context"
	"strings"
	"sync"
)

const approveCommand = "/postern approve"

// ApprovalFor is the comment with which a maintainer lets one commit of a fork be deployed.
func ApprovalFor(commit string) string { return approveCommand + " " + commit }

// approvedCommit reads an approval. It must open the comment, so that quoting
// one approves nothing, and name the whole commit, since a prefix can be forged.
func approvedCommit(body string) (commit string, ok bool) {
	line, _, _ := strings.Cut(strings.TrimSpace(body), "\n")
	words := strings.Fields(strings.ToLower(line))
	if len(words) != 3 || words[0]+" "+words[1] != approveCommand || !commitPattern().MatchString(words[2]) {
		return "", false
	}
	return words[2], true
}

// Approved reports whether the head commit may be deployed. A fork's needs the approval of someone who may push to the repo.
//
// A review does not count: GitHub may move its commit_id to the new head after
// a force-push, and GitLab's approvals name no commit.
func (c *Client) Approved(ctx context.Context, pull PullRequest) (bool, error) {
	if !pull.Fork {
		return true, nil
	}
	asked := map[int64]bool{}
	return c.walkComments(ctx, pull, func(posted comment) (approves bool, err error) {
		if commit, ok := approvedCommit(posted.Body); !ok || commit != pull.Commit || asked[posted.Author.ID] {
			return false, nil
		}
		asked[posted.Author.ID] = true
		approves, err = c.canPush(ctx, pull.Repo, posted.Author)
		if IsNotFound(err) {
			return false, nil
		}
		return approves, err
	})
}

// A StickyComment is the one comment that Postern keeps up to date on a pull request.
type StickyComment struct {
	// ID is the forge's id for it, or 0 if that is not known.
	ID int64
	// Marker is a hidden first line, by which the comment can be found again.
	Marker string
	Text   string
	// EditOnly leaves a pull request that has no such comment without one.
	EditOnly bool
}

// PutComment edits the comment in place, or posts it if it is not there, and returns its ID.
func (c *Client) PutComment(ctx context.Context, pull PullRequest, sticky StickyComment) (int64, error) {
	body := sticky.Marker + "\n" + sticky.Text
	if sticky.ID != 0 {
		switch err := c.editComment(ctx, pull, sticky.ID, body); {
		case IsForbidden(err): // On GitLab each project token is a user of its own, who may not edit the last one's comment.
			sticky.EditOnly = false
		case !IsNotFound(err):
			return sticky.ID, err
		}
	}
	found, err := c.findOwnComment(ctx, pull, sticky.Marker)
	switch {
	case err != nil:
		return 0, err
	case found.ID == 0 && sticky.EditOnly:
		return 0, nil
	case found.ID == 0:
		return c.createComment(ctx, pull, body)
	case strings.TrimSpace(found.Body) == strings.TrimSpace(body):
		return found.ID, nil
	}
	return found.ID, c.editComment(ctx, pull, found.ID, body)
}

// findOwnComment checks the author, since anyone can copy the marker.
func (c *Client) findOwnComment(ctx context.Context, pull PullRequest, marker string) (own comment, err error) {
	// The answer is not kept for later calls, since a rotated token may be another user's.
	lookUpSelf := sync.OnceValues(func() (user, error) { return c.lookUpSelf(ctx, pull.Repo) })
	_, err = c.walkComments(ctx, pull, func(posted comment) (bool, error) {
		if !strings.HasPrefix(posted.Body, marker) {
			return false, nil
		}
		if self, err := lookUpSelf(); err != nil || self.ID != posted.Author.ID {
			return false, err
		}
		own = posted
		return true, nil
	})
	return own, err
}
