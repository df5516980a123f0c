package forge

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	commandPrefix = "/postern"
	// maxCommandAge keeps a command that nobody was listening for from taking effect long after.
	maxCommandAge = 24 * time.Hour
)

// A Command is a comment whose first line begins with /postern, other than an approval.
type Command struct {
	// ID is the comment's. Later comments have higher ones.
	ID     int64
	Author string
	// Text is the rest of the line.
	Text string
	// Allowed is true if the author may push to the repo.
	Allowed bool
}

// commandText reads a command. It must open the comment, so that quoting one runs nothing.
func commandText(body string) (text string, ok bool) {
	line, _, _ := strings.Cut(strings.TrimSpace(body), "\n")
	words := strings.Fields(line)
	if len(words) == 0 || !strings.EqualFold(words[0], commandPrefix) {
		return "", false
	}
	return strings.TrimSpace(line[len(words[0]):]), true
}

// Commands gives, oldest first, the commands that come after both a comment's ID and the last one that has a reply.
// Of someone who may not push it gives only the first command, so that a stranger cannot use up the forge's limits.
func (c *Client) Commands(ctx context.Context, pull PullRequest, module string, after int64) ([]Command, error) {
	posted, lastAnswered, err := c.readCommands(ctx, pull, module)
	if err != nil {
		return nil, err
	}

	var commands []Command
	allowed := map[int64]bool{}
	for index, next := range posted {
		if next.ID <= max(after, lastAnswered) || c.options.Now().Sub(next.CreatedAt) > maxCommandAge {
			continue
		}
		if _, asked := allowed[next.Author.ID]; !asked {
			allowed[next.Author.ID], err = c.canPush(ctx, pull.Repo, next.Author)
			if err != nil && !IsNotFound(err) {
				return nil, err
			}
		}
		first := slices.IndexFunc(posted, func(other comment) bool { return other.Author.ID == next.Author.ID })
		if allowed[next.Author.ID] || first == index {
			text, _ := commandText(next.Body)
			commands = append(commands, Command{ID: next.ID, Author: next.Author.Login, Text: text, Allowed: allowed[next.Author.ID]})
		}
	}
	return commands, nil
}

// readCommands checks the author of each reply, since anyone can copy the marker.
func (c *Client) readCommands(ctx context.Context, pull PullRequest, module string) (commands []comment, lastAnswered int64, err error) {
	lookUpSelf := sync.OnceValues(func() (user, error) { return c.lookUpSelf(ctx, pull.Repo) })
	_, err = c.walkComments(ctx, pull, func(posted comment) (bool, error) {
		_, isCommand := commandText(posted.Body)
		_, isApproval := approvedCommit(posted.Body)
		if isCommand && !isApproval {
			commands = append(commands, posted)
		}

		rest, isReply := strings.CutPrefix(posted.Body, replyMarker(module))
		if !isReply {
			return false, nil
		}
		self, err := lookUpSelf()
		if err == nil && self.ID == posted.Author.ID {
			number, _, _ := strings.Cut(rest, " ")
			answered, _ := strconv.ParseInt(number, 10, 64) // an edited marker answers nothing
			lastAnswered = max(lastAnswered, answered)
		}
		return false, err
	})
	return commands, lastAnswered, err
}

// Reply answers a command in a new comment, which also marks it as done.
func (c *Client) Reply(ctx context.Context, pull PullRequest, module string, command Command, text string) error {
	_, err := c.createComment(ctx, pull, fmt.Sprintf("%s%d -->\n%s", replyMarker(module), command.ID, text))
	return err
}

func replyMarker(module string) string { return "<!-- postern:" + module + " answers " }

// FindCommits gives the pull request's commits whose hash begins with a prefix.
func (c *Client) FindCommits(ctx context.Context, pull PullRequest, prefix string) (found []string, err error) {
	_, err = c.walkCommits(ctx, pull, func(commit string) (bool, error) {
		if strings.HasPrefix(commit, prefix) {
			found = append(found, commit)
		}
		return false, nil
	})
	return found, err
}

func (g *gitHub) walkCommits(ctx context.Context, pull PullRequest, visit visitor[string]) (bool, error) {
	c := gitHubCall(http.MethodGet, pull.Repo, "/pulls/%d/commits", pull.Number)
	return walkItems(ctx, g.api, c, func(commit struct{ SHA string }) (bool, error) { return visit(commit.SHA) })
}

func (g *gitLab) walkCommits(ctx context.Context, pull PullRequest, visit visitor[string]) (bool, error) {
	c := gitLabCall(http.MethodGet, pull.Repo, "/merge_requests/%d/commits", pull.Number)
	return walkItems(ctx, g.api, c, func(commit struct{ ID string }) (bool, error) { return visit(commit.ID) })
}
