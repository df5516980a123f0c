package forge

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"postern.dev/postern/internal/document/clip"
)

const (
	gitHubMaxFiles        = 3000
	gitHubMaxDescription  = 140
	gitHubCommentsPerHour = 500
)

type gitHub struct {
	api         *rest
	app         *gitHubApp // nil with a token
	newComments *rate.Limiter
	// noChecks is set once the token has turned out to be a fine-grained one, so that no more quota goes on asking.
	noChecks atomic.Bool
}

func newGitHub(api *rest, app App) *gitHub {
	g := &gitHub{api: api, newComments: newLimiter(gitHubCommentsPerHour, time.Hour)}
	api.answers = newAnswerCache()
	if app != (App{}) {
		g.app = &gitHubApp{config: app, api: api, tokens: map[string]installationToken{}}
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
	Body      string
	UpdatedAt time.Time `json:"updated_at"`
	Labels    []struct{ Name string }
	User      user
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
		Repo: repo, Number: p.Number, Author: p.User.Login, Closed: p.State == "closed", Draft: p.Draft,
		Commit: p.Head.SHA, Branch: p.Head.Ref, BaseBranch: p.Base.Ref, UpdatedAt: p.UpdatedAt, DependsOn: dependsOn(repo, p.Body),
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
	if found.Number != number || found.State != "closed" && (found.State != "open" || !commitPattern().MatchString(found.Head.SHA)) {
		return PullRequest{}, g.api.failed(c, errors.New("the answer does not describe that pull request"))
	}
	return found.in(repo), nil
}

func (g *gitHub) OpenPullRequests(ctx context.Context, repo string) ([]PullRequest, error) {
	c := gitHubCall(http.MethodGet, repo, "/pulls")
	c.query = url.Values{"state": {"open"}}
	return listPullRequests[gitHubPull](ctx, g.api, c)
}

func (g *gitHub) Touches(ctx context.Context, pull PullRequest, wanted func(string) bool) (bool, error) {
	type file struct {
		Filename string
		Previous string `json:"previous_filename"`
	}
	seen := 0
	return walkItems(ctx, g.api, gitHubCall(http.MethodGet, pull.Repo, "/pulls/%d/files", pull.Number), func(f file) (bool, error) {
		seen++
		return wanted(f.Filename) || f.Previous != "" && wanted(f.Previous) || seen >= gitHubMaxFiles, nil
	})
}

// Check looks among commit statuses, which outside services post, and then among check runs, which Actions makes.
func (g *gitHub) Check(ctx context.Context, pull PullRequest, name string) (state State, err error) {
	type combined struct {
		Statuses []struct{ Context, State string }
	}
	c := gitHubCall(http.MethodGet, pull.Repo, "/commits/%s/status", pull.Commit)
	found, err := walkPages(ctx, g.api, c, func(page combined) (bool, error) {
		for _, status := range page.Statuses {
			if status.Context == name {
				state = gitHubOutcome(status.State)
				return true, nil
			}
		}
		return false, nil
	})
	if found || err != nil {
		return state, err
	}
	return g.checkRun(ctx, pull, name)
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

func (g *gitHub) setStatus(ctx context.Context, pull PullRequest, status Status) error {
	states := map[State]string{Waiting: "pending", Running: "pending", Passed: "success", Failed: "failure", Withdrawn: "success"}
	description := clip.Runes(status.Description, gitHubMaxDescription)
	body := statusBody{Context: status.Name, State: states[status.State], Description: description, URL: status.URL}
	_, err := g.api.write(ctx, gitHubCall(http.MethodPost, pull.Repo, "/statuses/%s", pull.Commit), body)
	return err
}

func (g *gitHub) walkComments(ctx context.Context, pull PullRequest, visit visitor[comment]) (bool, error) {
	return walkItems(ctx, g.api, gitHubCall(http.MethodGet, pull.Repo, "/issues/%d/comments", pull.Number), visit)
}

func (g *gitHub) createComment(ctx context.Context, pull PullRequest, body string) (int64, error) {
	c := gitHubCall(http.MethodPost, pull.Repo, "/issues/%d/comments", pull.Number)
	if err := takeTurn(g.newComments, g.api.options.Now()); err != nil {
		return 0, g.api.failed(c, err)
	}
	return g.api.write(ctx, c, commentBody{body})
}

func (g *gitHub) editComment(ctx context.Context, pull PullRequest, id int64, body string) error {
	_, err := g.api.write(ctx, gitHubCall(http.MethodPatch, pull.Repo, "/issues/comments/%d", id), commentBody{body})
	return err
}

// lookUpSelf finds an App's bot by name, since an installation's token may not read /user.
// A plain token that may not read it either is assumed to be a workflow's.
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
	if IsForbidden(err) {
		return bot("github-actions")
	}
	return self, err
}

// canPush makes a call of its own, since a comment's author_association is MEMBER even for those who may only read.
func (g *gitHub) canPush(ctx context.Context, repo string, who user) (bool, error) {
	c := gitHubCall(http.MethodGet, repo, "/collaborators/%s/permission", url.PathEscape(who.Login))
	granted, err := fetch[struct{ Permission string }](ctx, g.api, c)
	return granted.Permission == "admin" || granted.Permission == "write", err // maintain reads as write
}
