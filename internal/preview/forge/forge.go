// Package forge talks to GitHub and GitLab in one vocabulary, GitHub's: a merge
// request is a pull request, a project is a repo, and a note is a comment. Start at
// Client and dialect; github.go and gitlab.go are the dialects, and rest.go makes their calls.
package forge

import (
	"context"
	"io"
	"net/http"
	"time"

	"k8s.io/utils/ptr"

	"postern.dev/postern/internal/config/secret"
	"postern.dev/postern/internal/document/lazy"
	"postern.dev/postern/internal/fault"
)

// A Client is one configured forge. The dialect is embedded because its exported
// methods are the client's own. It is safe for concurrent use.
type Client struct {
	dialect
	name    string
	config  Config
	options Options
}

// Options are what every client of a process shares.
type Options struct {
	Secrets   *secret.Resolver
	UserAgent string
	Now       func() time.Time
}

// A dialect is what GitHub and GitLab each do in their own way.
type dialect interface {
	// PullRequest reads the present state. Anything but a clear answer is an error.
	PullRequest(ctx context.Context, repo string, number int) (PullRequest, error)
	// OpenPullRequests lists all that are open, or fails.
	OpenPullRequests(ctx context.Context, repo string) ([]PullRequest, error)
	// Touches reports whether a changed file, by its old or its new name, is
	// wanted. A change too large for the forge to list touches everything.
	Touches(ctx context.Context, pull PullRequest, wanted func(path string) bool) (bool, error)
	// Check gives the latest state of a named check on the head commit. One that has not begun is Waiting.
	Check(ctx context.Context, pull PullRequest, name string) (State, error)
	// Archive downloads a ref as a .tar.gz. An empty ref is the default branch.
	Archive(ctx context.Context, repo, ref string) (io.ReadCloser, error)

	setStatus(ctx context.Context, pull PullRequest, status Status) error
	walkComments(ctx context.Context, pull PullRequest, visit visitor[comment]) (stopped bool, err error)
	walkCommits(ctx context.Context, pull PullRequest, visit visitor[string]) (stopped bool, err error)
	createComment(ctx context.Context, pull PullRequest, body string) (id int64, err error)
	editComment(ctx context.Context, pull PullRequest, id int64, body string) error
	lookUpSelf(ctx context.Context, repo string) (user, error)
	canPush(ctx context.Context, repo string, who user) (bool, error)

	verifySignature(header http.Header, body []byte, secret string, now time.Time) bool
	parseDelivery(header http.Header, body []byte) (Delivery, error)
}

// New makes a client. It reads no secret and makes no call.
func New(name string, config Config, options Options) (*Client, error) {
	api, err := newREST(name, config, options)
	if err != nil {
		return nil, fault.Invalid.Errorf("forge %s: %w", name, err)
	}
	client := &Client{name: name, config: config, options: options}
	if config.Kind == GitLab {
		client.dialect = &gitLab{api: api}
	} else {
		client.dialect = newGitHub(api, config.App)
	}
	return client, nil
}

// Probe checks that the credentials work and reach a repo, and says whose they are.
func (c *Client) Probe(ctx context.Context, repo string) (login string, open int, err error) {
	self, err := c.lookUpSelf(ctx, repo)
	if err != nil {
		return "", 0, err
	}
	pulls, err := c.OpenPullRequests(ctx, repo)
	return self.Login, len(pulls), err
}

// SetStatus sets a status on the head commit, unless the configuration turns statuses off. See also [ErrNoPipeline].
func (c *Client) SetStatus(ctx context.Context, pull PullRequest, status Status) error {
	if !ptr.Deref(c.config.CommitStatuses, true) {
		return nil
	}
	return c.setStatus(ctx, pull, status)
}

// SettlesAt is the time from which a new comment is sure to change the pull request's UpdatedAt.
// GitHub gives that in whole seconds, and GitLab does not move it for a comment until it is a minute old.
func (c *Client) SettlesAt(pull PullRequest) time.Time {
	const clockSkew = 2 * time.Second
	if c.config.Kind == GitLab {
		return pull.UpdatedAt.Add(time.Minute + clockSkew)
	}
	return pull.UpdatedAt.Add(time.Second + clockSkew)
}

// A PullRequest is a snapshot of one, as read from its forge. Its JSON is stored.
type PullRequest struct {
	Repo   string `json:"repo"`
	Number int    `json:"number"`
	// Author is a login.
	Author string `json:"author,omitempty"`
	// Closed is true only if the forge said closed or merged.
	Closed     bool      `json:"closed,omitempty"`
	Draft      bool      `json:"draft,omitempty"`
	Commit     string    `json:"commit"`
	Branch     string    `json:"branch"`
	BaseBranch string    `json:"baseBranch"`
	Labels     []string  `json:"labels,omitempty"`
	UpdatedAt  time.Time `json:"updatedAt"`
	// DependsOn holds the pull requests that the description names, each as OWNER/NAME#NUMBER.
	DependsOn []string `json:"dependsOn,omitempty"`
	// Fork is true unless the branch is known to be in Repo itself.
	Fork bool `json:"fork,omitempty"`
	// HeadRepoID is the repo that holds the branch, or 0 if it was deleted.
	HeadRepoID int64 `json:"headRepoID,omitempty"`
}

// A State is how a check, or a preview, stands on a commit.
type State string

// The states. A check is only ever Waiting, Passed or Failed.
const (
	Waiting   State = "waiting"
	Running   State = "running"
	Passed    State = "passed"
	Failed    State = "failed"
	Withdrawn State = "withdrawn" // it will never finish, and that is no failure
)

// A Status is a commit status.
type Status struct {
	Name        string `json:"name"`
	State       State  `json:"state"`
	Description string `json:"description"`
	URL         string `json:"url,omitempty"`
}

// A user and a comment decode from GitHub's JSON. GitLab's are converted.
type user struct {
	ID    int64
	Login string
}

type comment struct {
	ID        int64
	Author    user `json:"user"`
	Body      string
	CreatedAt time.Time `json:"created_at"`
}

// commitPattern matches a whole commit hash, SHA-1 or SHA-256.
var commitPattern = lazy.Regexp(`^([0-9a-f]{40}|[0-9a-f]{64})$`)
