package forge

import (
	"context"
	"strings"
)

const approveCommand = "/postern approve"

// ApprovalFor is the comment with which a maintainer lets one commit of a fork be deployed.
func ApprovalFor(commit string) string { return approveCommand + " " + commit }

// approvedCommit reads an approval. It must open the comment, so that quoting
// one approves nothing, and name the whole commit, since a prefix can be forged.
func approvedCommit(body string) (commit string, ok bool) {
	line, _, _ := strings.Cut(strings.TrimSpace(body), "\n")
	words := strings.Fields(strings.ToLower(line))
	if len(words) != 3 || words[0]+" "+words[1] != approveCommand || !commitPattern.MatchString(words[2]) {
		return "", false
	}
	return words[2], true
}

// Approved reports whether someone who may push to the repo has approved the head commit.
//
// A review does not count: GitHub may move its commit_id to the new head after
// a force-push, and GitLab's approvals name no commit.
func (c *Client) Approved(ctx context.Context, pull PullRequest) (bool, error) {
	asked := map[int64]bool{}
	for said, err := range c.comments(ctx, pull) {
		if err != nil {
			return false, err
		}
		if commit, ok := approvedCommit(said.Body); !ok || commit != pull.Commit || asked[said.Author.ID] {
			continue
		}
		asked[said.Author.ID] = true
		if allowed, err := c.canPush(ctx, pull.Repo, said.Author); allowed || err != nil && !IsNotFound(err) {
			return allowed, err
		}
	}
	return false, nil
}

// A Notice is the one comment that Postern keeps on a pull request.
type Notice struct {
	// ID is where it was last put, if that is known.
	ID int64
	// Marker opens the comment, unseen, so that it can be found again.
	Marker string
	Text   string
	// EditOnly leaves a pull request that has no such comment without one.
	EditOnly bool
}

// Keep edits the notice in place, or posts it if it is not there, and returns its ID.
func (c *Client) Keep(ctx context.Context, pull PullRequest, notice Notice) (int64, error) {
	body := notice.Marker + "\n" + notice.Text
	if notice.ID != 0 {
		if err := c.editComment(ctx, pull, notice.ID, body); !IsNotFound(err) {
			return notice.ID, err
		}
	}
	found, err := c.findNotice(ctx, pull, notice.Marker)
	switch {
	case err != nil:
		return 0, err
	case found.ID == 0 && notice.EditOnly:
		return 0, nil
	case found.ID == 0:
		return c.createComment(ctx, pull, body)
	case strings.TrimSpace(found.Body) == strings.TrimSpace(body):
		return found.ID, nil
	}
	return found.ID, c.editComment(ctx, pull, found.ID, body)
}

// findNotice checks the author, since anyone can copy the marker.
func (c *Client) findNotice(ctx context.Context, pull PullRequest, marker string) (comment, error) {
	for said, err := range c.comments(ctx, pull) {
		if err != nil {
			return comment{}, err
		}
		if !strings.HasPrefix(said.Body, marker) {
			continue
		}
		if self, err := c.self(ctx, pull.Repo); err != nil || self.ID == said.Author.ID {
			return said, err
		}
	}
	return comment{}, nil
}
