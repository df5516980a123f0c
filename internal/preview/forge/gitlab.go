package forge

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const (
	gitLabMaxField  = 255 // of a status's description, and of its link
	gitLabDeveloper = 30  // the least role that may push
)

type gitLab struct {
	api *rest
	// Archives have a pause of their own, since gitlab.com allows only a few a minute.
	archivePause pause
}

// gitLabCall takes a project's path or its ID.
func gitLabCall(method, project, format string, arguments ...any) call {
	return call{method: method, repo: project, path: "/projects/" + url.PathEscape(project) + fmt.Sprintf(format, arguments...)}
}

type gitLabMergeRequest struct {
	IID             int
	State           string
	Draft           bool
	Author          gitLabUser
	Description     string
	SHA             string
	SourceBranch    string `json:"source_branch"`
	TargetBranch    string `json:"target_branch"`
	SourceProjectID int64  `json:"source_project_id"`
	TargetProjectID int64  `json:"target_project_id"`
	Labels          []string
	UpdatedAt       time.Time `json:"updated_at"`
	// ChangesCount is null until the diff is made, and ends in + if the diff is cut short.
	ChangesCount *string `json:"changes_count"`
	DiffRefs     struct {
		Base string `json:"base_sha"`
		Head string `json:"head_sha"`
	} `json:"diff_refs"`
	// HeadPipeline is the one that decides whether it may be merged. It is null if there is none.
	HeadPipeline gitLabPipeline `json:"head_pipeline"`
}

func (m gitLabMergeRequest) in(repo string) PullRequest {
	return PullRequest{
		Repo: repo, Number: m.IID, Author: m.Author.Login, Closed: m.State == "closed" || m.State == "merged", Draft: m.Draft,
		Commit: m.SHA, Branch: m.SourceBranch, BaseBranch: m.TargetBranch, Labels: m.Labels, UpdatedAt: m.UpdatedAt,
		Fork: m.SourceProjectID == 0 || m.SourceProjectID != m.TargetProjectID, HeadRepoID: m.SourceProjectID,
		DependsOn: dependsOn(repo, m.Description),
	}
}

func (g *gitLab) PullRequest(ctx context.Context, repo string, number int) (PullRequest, error) {
	c := gitLabCall(http.MethodGet, repo, "/merge_requests/%d", number)
	found, err := fetch[gitLabMergeRequest](ctx, g.api, c)
	if err != nil {
		return PullRequest{}, err
	}
	pull := found.in(repo)
	open := found.State == "opened" || found.State == "locked" // a merge is under way, and may yet fail
	if pull.Number != number || !pull.Closed && (!open || !commitPattern().MatchString(pull.Commit)) {
		return PullRequest{}, g.api.failed(c, errors.New("the answer does not describe that merge request"))
	}
	return pull, nil
}

func (g *gitLab) OpenPullRequests(ctx context.Context, repo string) ([]PullRequest, error) {
	c := gitLabCall(http.MethodGet, repo, "/merge_requests")
	c.query = url.Values{"state": {"opened"}}
	return listPullRequests[gitLabMergeRequest](ctx, g.api, c)
}

// Touches first asks whether the diff is there, since GitLab makes it some seconds after it sends the webhook.
func (g *gitLab) Touches(ctx context.Context, pull PullRequest, wanted func(string) bool) (bool, error) {
	c := gitLabCall(http.MethodGet, pull.Repo, "/merge_requests/%d", pull.Number)
	request, err := fetch[gitLabMergeRequest](ctx, g.api, c)
	switch {
	case err != nil:
		return false, err
	case request.DiffRefs.Head != "" && request.DiffRefs.Head == request.DiffRefs.Base:
		return false, nil // it has no commits, so no count will come
	case request.ChangesCount == nil:
		return false, g.api.failed(c, errors.New("it has no list of changes yet"))
	case strings.HasSuffix(*request.ChangesCount, "+"):
		return true, nil
	}
	type diff struct {
		NewPath string `json:"new_path"`
		OldPath string `json:"old_path"`
	}
	c.path += "/diffs"
	c.query = url.Values{"per_page": {"30"}} // some versions fail on larger pages
	return walkItems(ctx, g.api, c, func(d diff) (bool, error) { return wanted(d.NewPath) || d.OldPath != "" && wanted(d.OldPath), nil })
}

// Check also looks in a fork, which is where its pipelines run unless a member starts one here.
func (g *gitLab) Check(ctx context.Context, pull PullRequest, name string) (State, error) {
	state, err := g.jobStatus(ctx, pull.Repo, pull.Commit, name)
	if state == "" && err == nil && pull.Fork && pull.HeadRepoID != 0 {
		state, err = g.jobStatus(ctx, strconv.FormatInt(pull.HeadRepoID, 10), pull.Commit, name)
		if IsNotFound(err) || IsForbidden(err) {
			err = nil // the fork is private, or its pipelines are
		}
	}
	switch state {
	case "success":
		return Passed, err
	case "failed", "canceled":
		return Failed, err
	}
	return Waiting, err
}

// jobStatus gives the status of the newest job or commit status of that name, or "".
func (g *gitLab) jobStatus(ctx context.Context, project, commit, name string) (string, error) {
	type job struct {
		ID     int64
		Status string
	}
	c := gitLabCall(http.MethodGet, project, "/repository/commits/%s/statuses", commit)
	c.query = url.Values{"name": {name}}
	var newest job
	_, err := walkItems(ctx, g.api, c, func(candidate job) (bool, error) {
		if candidate.ID > newest.ID && candidate.Status != "skipped" {
			newest = candidate
		}
		return false, nil
	})
	return newest.Status, err
}

// Archive takes the whole repo, since Kustomize may read anywhere in it.
func (g *gitLab) Archive(ctx context.Context, repo, ref string) (io.ReadCloser, error) {
	c := gitLabCall(http.MethodGet, repo, "/repository/archive.tar.gz")
	c.pause = &g.archivePause
	c.query = url.Values{"include_lfs_blobs": {"false"}}
	if ref != "" {
		c.query.Set("sha", ref)
	}
	return g.api.download(ctx, c)
}

type gitLabUser struct {
	ID    int64
	Login string `json:"username"`
}

func (g *gitLab) walkComments(ctx context.Context, pull PullRequest, visit visitor[comment]) (bool, error) {
	type note struct {
		ID        int64
		Author    gitLabUser
		Body      string
		System    bool
		CreatedAt time.Time `json:"created_at"`
	}
	c := gitLabCall(http.MethodGet, pull.Repo, "/merge_requests/%d/notes", pull.Number)
	c.query = url.Values{"sort": {"asc"}}
	return walkItems(ctx, g.api, c, func(n note) (bool, error) {
		if n.System { // GitLab wrote it, though it bears a user's name
			return false, nil
		}
		return visit(comment{ID: n.ID, Author: user(n.Author), Body: n.Body, CreatedAt: n.CreatedAt})
	})
}

func (g *gitLab) createComment(ctx context.Context, pull PullRequest, body string) (int64, error) {
	return g.api.write(ctx, gitLabCall(http.MethodPost, pull.Repo, "/merge_requests/%d/notes", pull.Number), commentBody{body})
}

func (g *gitLab) editComment(ctx context.Context, pull PullRequest, id int64, body string) error {
	_, err := g.api.write(ctx, gitLabCall(http.MethodPut, pull.Repo, "/merge_requests/%d/notes/%d", pull.Number, id), commentBody{body})
	return err
}

func (g *gitLab) lookUpSelf(ctx context.Context, _ string) (user, error) {
	self, err := fetch[gitLabUser](ctx, g.api, call{method: http.MethodGet, path: "/user"})
	return user(self), err
}

func (g *gitLab) canPush(ctx context.Context, repo string, who user) (bool, error) {
	type member struct {
		AccessLevel int `json:"access_level"`
	}
	found, err := fetch[member](ctx, g.api, gitLabCall(http.MethodGet, repo, "/members/all/%d", who.ID))
	return found.AccessLevel >= gitLabDeveloper, err
}
