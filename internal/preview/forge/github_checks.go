package forge

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
)

// A gitHubRun is a check run, or a job of Actions, which is one too.
type gitHubRun struct {
	ID               int64
	Name, Conclusion string
}

// checkRun takes the newest, since a workflow that ran twice on a commit leaves a run in each suite.
func (g *gitHub) checkRun(ctx context.Context, pull PullRequest, name string) (State, error) {
	runs, err := g.listRuns(ctx, pull, name)
	var newest gitHubRun
	for _, run := range runs {
		if run.Name == name && run.ID > newest.ID && run.Conclusion != "skipped" {
			newest = run
		}
	}
	return gitHubOutcome(newest.Conclusion), err
}

// listRuns asks Actions for its jobs if the token is a fine-grained one, which cannot be given access to checks.
func (g *gitHub) listRuns(ctx context.Context, pull PullRequest, name string) ([]gitHubRun, error) {
	if !g.noChecks.Load() {
		runs, err := g.listCheckRuns(ctx, pull, name)
		if !IsForbidden(err) || !strings.Contains(err.Error(), "personal access token") {
			return runs, err
		}
	}
	jobs, err := g.listJobs(ctx, pull)
	g.noChecks.Store(err == nil)
	if IsForbidden(err) {
		return nil, fmt.Errorf("%w; a fine-grained token cannot read checks, so for waitForCheck it needs read access to Actions", err)
	}
	return jobs, err
}

func (g *gitHub) listCheckRuns(ctx context.Context, pull PullRequest, name string) (runs []gitHubRun, err error) {
	type listing struct {
		Runs []gitHubRun `json:"check_runs"`
	}
	c := gitHubCall(http.MethodGet, pull.Repo, "/commits/%s/check-runs", pull.Commit)
	c.query = url.Values{"check_name": {name}}
	_, err = walkPages(ctx, g.api, c, func(page listing) (bool, error) {
		runs = append(runs, page.Runs...)
		return false, nil
	})
	return runs, err
}

func (g *gitHub) listJobs(ctx context.Context, pull PullRequest) (jobs []gitHubRun, err error) {
	type listing struct {
		Workflows []struct{ ID int64 } `json:"workflow_runs"`
	}
	collect := func(page struct{ Jobs []gitHubRun }) (bool, error) {
		jobs = append(jobs, page.Jobs...)
		return false, nil
	}
	c := gitHubCall(http.MethodGet, pull.Repo, "/actions/runs")
	c.query = url.Values{"head_sha": {pull.Commit}}
	_, err = walkPages(ctx, g.api, c, func(page listing) (bool, error) {
		for _, workflow := range page.Workflows {
			_, err := walkPages(ctx, g.api, gitHubCall(http.MethodGet, pull.Repo, "/actions/runs/%d/jobs", workflow.ID), collect)
			if err != nil {
				return false, err
			}
		}
		return false, nil
	})
	return jobs, err
}
