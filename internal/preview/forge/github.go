package forge

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
)

const (
	gitHubMaxFiles        = 3000
	gitHubMaxDescription  = 140
	gitHubCommentsPerHour = 500
)

type gitHub struct {
	api         *rest
	app         *gitHubApp // nil with a token
	newComments allowance
	known       atomic.Pointer[user]
}

func newGitHub(api *rest, app App, options Options) *gitHub {
	g := &gitHub{api: api, newComments: allowance{calls: gitHubCommentsPerHour, per: time.Hour}}
	if app != (App{}) {
		g.app = &gitHubApp{App: app, api: api, options: options, tokens: map[string]installationToken{}}
		api.token = g.app.token
	}
	return g
}

func gitHubCall(method, repo, format string, arguments ...any) call {
	return call{method: method, repo: repo, path: "/repos/" + escapeSegments(repo) + fmt.Sprintf(format, arguments...)}
}

func escapeSegments(path string) string { return strings.ReplaceAll(url.PathEscape(path), "%2F", "/") }

type gitHubPull struct {
	Number    int
	State     string
	Draft     bool
	UpdatedAt time.Time `json:"updated_at"`
	Labels    []struct{ Name string }
	Head      gitHubBranch
	Base      gitHubBranch
}

type gitHubBranch struct {
	Ref, SHA string
	// Repo is null once a fork is deleted, which leaves the ID 0.
	Repo struct{ ID int64 }
}

func (p gitHubPull) in(repo string) PullRequest {
	pull := PullRequest{
		Repo: repo, Number: p.Number, Closed: p.State == "closed", Draft: p.Draft,
		Commit: p.Head.SHA, Branch: p.Head.Ref, BaseBranch: p.Base.Ref, UpdatedAt: p.UpdatedAt,
		Fork: p.Head.Repo.ID == 0 || p.Head.Repo.ID != p.Base.Repo.ID, HeadRepoID: p.Head.Repo.ID,
	}
	for _, label := range p.Labels {
		pull.Labels = append(pull.Labels, label.Name)
	}
	return pull
}

func (g *gitHub) PullRequest(ctx context.Context, repo string, number int) (PullRequest, error) {
	c := gitHubCall(http.MethodGet, repo, "/pulls/%d", number)
	found, err := fetch[gitHubPull](ctx, g.api, c)
	if err != nil {
		return PullRequest{}, err
	}
	if found.Number != number || found.State != "closed" && (found.State != "open" || !commitPattern.MatchString(found.Head.SHA)) {
		return PullRequest{}, g.api.failed(c, errors.New("the answer does not describe that pull request"))
	}
	return found.in(repo), nil
}

func (g *gitHub) OpenPullRequests(ctx context.Context, repo string) ([]PullRequest, error) {
	c := gitHubCall(http.MethodGet, repo, "/pulls")
	c.query = url.Values{"state": {"open"}}
	return collect(items(ctx, g.api, c, func(p gitHubPull) PullRequest { return p.in(repo) }))
}

func (g *gitHub) Touches(ctx context.Context, pull PullRequest, wanted func(string) bool) (bool, error) {
	type file struct {
		Filename string
		Previous string `json:"previous_filename"`
	}
	c := gitHubCall(http.MethodGet, pull.Repo, "/pulls/%d/files", pull.Number)
	found, seen, err := touches(items(ctx, g.api, c, func(f file) change { return change{f.Filename, f.Previous} }), wanted)
	return found || seen >= gitHubMaxFiles, err
}

// Check looks among commit statuses, which outside services post, and then among check runs, which Actions makes.
func (g *gitHub) Check(ctx context.Context, pull PullRequest, name string) (State, error) {
	type combined struct {
		Statuses []struct{ Context, State string }
	}
	for page, err := range pages[combined](ctx, g.api, gitHubCall(http.MethodGet, pull.Repo, "/commits/%s/status", pull.Commit)) {
		if err != nil {
			return "", err
		}
		for _, status := range page.Statuses {
			if status.Context == name {
				return gitHubOutcome(status.State), nil
			}
		}
	}
	return g.checkRun(ctx, pull, name)
}

// checkRun takes the newest, since a workflow that ran twice on a commit leaves a run in each suite.
func (g *gitHub) checkRun(ctx context.Context, pull PullRequest, name string) (State, error) {
	type listing struct {
		Runs []struct {
			ID         int64
			Conclusion string
		} `json:"check_runs"`
	}
	c := gitHubCall(http.MethodGet, pull.Repo, "/commits/%s/check-runs", pull.Commit)
	c.query = url.Values{"check_name": {name}}
	state, newest := Waiting, int64(0)
	for page, err := range pages[listing](ctx, g.api, c) {
		if err != nil {
			return "", err
		}
		for _, run := range page.Runs {
			if run.ID > newest && run.Conclusion != "skipped" {
				state, newest = gitHubOutcome(run.Conclusion), run.ID
			}
		}
	}
	return state, nil
}

func gitHubOutcome(word string) State {
	switch word {
	case "success", "neutral":
		return Passed
	case "", "pending", "action_required":
		return Waiting
	}
	return Failed
}

func (g *gitHub) Archive(ctx context.Context, repo, ref string) (io.ReadCloser, error) {
	return g.api.download(ctx, gitHubCall(http.MethodGet, repo, "%s", strings.TrimSuffix("/tarball/"+escapeSegments(ref), "/")))
}

func (g *gitHub) SetStatus(ctx context.Context, pull PullRequest, status Status) error {
	states := map[State]string{Waiting: "pending", Running: "pending", Passed: "success", Failed: "failure", Withdrawn: "success"}
	c := gitHubCall(http.MethodPost, pull.Repo, "/statuses/%s", pull.Commit)
	c.body = statusBody{Context: status.Name, State: states[status.State], Description: Clip(status.Description, gitHubMaxDescription), URL: status.URL}
	_, err := fetch[created](ctx, g.api, c)
	return err
}

// Both forges take these names.
type (
	statusBody struct {
		Context     string `json:"context"`
		State       string `json:"state"`
		Description string `json:"description"`
		URL         string `json:"target_url,omitempty"`
		Ref         string `json:"ref,omitempty"`
	}
	commentBody struct {
		Body string `json:"body"`
	}
)

func (g *gitHub) comments(ctx context.Context, pull PullRequest) iter.Seq2[comment, error] {
	type wire struct {
		ID   int64
		User user
		Body string
	}
	c := gitHubCall(http.MethodGet, pull.Repo, "/issues/%d/comments", pull.Number)
	return items(ctx, g.api, c, func(w wire) comment { return comment{ID: w.ID, Author: w.User, Body: w.Body} })
}

func (g *gitHub) createComment(ctx context.Context, pull PullRequest, body string) (int64, error) {
	c := gitHubCall(http.MethodPost, pull.Repo, "/issues/%d/comments", pull.Number)
	c.body = commentBody{body}
	if err := g.newComments.spend(g.api.options.Now()); err != nil {
		return 0, g.api.failed(c, err)
	}
	made, err := fetch[created](ctx, g.api, c)
	return made.ID, err
}

func (g *gitHub) editComment(ctx context.Context, pull PullRequest, id int64, body string) error {
	c := gitHubCall(http.MethodPatch, pull.Repo, "/issues/comments/%d", id)
	c.body = commentBody{body}
	_, err := fetch[created](ctx, g.api, c)
	return err
}

func (g *gitHub) self(ctx context.Context, repo string) (user, error) {
	if known := g.known.Load(); known != nil {
		return *known, nil
	}
	self, err := g.lookUpSelf(ctx, repo)
	if err == nil {
		g.known.Store(&self)
	}
	return self, err
}

// lookUpSelf goes by name for an installation's token, which may not ask for /user.
// One that was configured as a plain token is taken for a workflow's.
func (g *gitHub) lookUpSelf(ctx context.Context, repo string) (user, error) {
	bot := func(slug string) (user, error) {
		return fetch[user](ctx, g.api, call{method: http.MethodGet, repo: repo, path: "/users/" + url.PathEscape(slug+"[bot]")})
	}
	if g.app != nil {
		slug, err := g.app.slug(ctx)
		if err != nil {
			return user{}, err
		}
		return bot(slug)
	}
	self, err := fetch[user](ctx, g.api, call{method: http.MethodGet, repo: repo, path: "/user"})
	if refusedWith(err, http.StatusForbidden) {
		return bot("github-actions")
	}
	return self, err
}

// canPush asks, since a comment's author_association says MEMBER also of those who may only read.
func (g *gitHub) canPush(ctx context.Context, repo string, who user) (bool, error) {
	c := gitHubCall(http.MethodGet, repo, "/collaborators/%s/permission", url.PathEscape(who.Login))
	granted, err := fetch[struct{ Permission string }](ctx, g.api, c)
	return granted.Permission == "admin" || granted.Permission == "write", err // maintain reads as write
}
