package forge

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

// ErrNoPipeline means that a commit status was held back, because GitLab has no pipeline yet that it could safely join.
var ErrNoPipeline = errors.New("no job of the merge request's pipeline has passed on this commit")

type gitLabPipeline struct {
	ID        int64
	ProjectID int64 `json:"project_id"`
	SHA, Ref  string
}

// setStatus adds a job to the merge request's pipeline, which is all that a commit status is on GitLab.
//
// A pipeline passes when some job has passed and none is failed or unfinished. So a status waits until one of the
// project's own jobs has passed. It could otherwise turn green a pipeline that was skipped or did not parse, or make one.
func (g *gitLab) setStatus(ctx context.Context, pull PullRequest, status Status) error {
	request, err := fetch[gitLabMergeRequest](ctx, g.api, gitLabCall(http.MethodGet, pull.Repo, "/merge_requests/%d", pull.Number))
	if err != nil {
		return err
	}
	pipeline := request.HeadPipeline
	var passed, unfinished bool
	if pipeline.SHA == pull.Commit && pipeline.ProjectID == request.TargetProjectID {
		passed, unfinished, err = g.surveyJobs(ctx, pull.Repo, pipeline, status.Name)
	}

	states := map[State]string{Waiting: "pending", Running: "running", Passed: "success", Failed: "failed", Withdrawn: "success"}
	switch {
	case err != nil:
		return err
	case passed:
		return g.postStatus(ctx, pull.Repo, pipeline, status, states[status.State])
	case unfinished && status.State != Waiting && status.State != Running:
		// It joined before the jobs were retried, or under the first release. Left alone, it would hold the pipeline for ever.
		return g.postStatus(ctx, pull.Repo, pipeline, status, "canceled")
	case status.State == Withdrawn:
		return nil
	}
	return ErrNoPipeline
}

// surveyJobs reports whether a job other than Postern's has passed in a pipeline, and whether the named status is unfinished there.
func (g *gitLab) surveyJobs(ctx context.Context, repo string, in gitLabPipeline, name string) (passed, unfinished bool, err error) {
	type job struct {
		Name, Status string
		PipelineID   int64 `json:"pipeline_id"`
	}
	module, _, _ := strings.Cut(name, "/")
	c := gitLabCall(http.MethodGet, repo, "/repository/commits/%s/statuses", in.SHA)
	c.query = url.Values{"pipeline_id": {strconv.FormatInt(in.ID, 10)}}
	passed, err = walkItems(ctx, g.api, c, func(j job) (bool, error) {
		if j.PipelineID != in.ID { // older versions ignore the filter
			return false, nil
		}
		unfinished = unfinished || j.Name == name && (j.Status == "pending" || j.Status == "running")
		return j.Status == "success" && !strings.HasPrefix(j.Name, module+"/"), nil
	})
	return passed, unfinished, err
}

func (g *gitLab) postStatus(ctx context.Context, repo string, in gitLabPipeline, status Status, state string) error {
	body := statusBody{Context: status.Name, State: state, Description: Clip(status.Description, gitLabMaxField), Ref: in.Ref, Pipeline: in.ID}
	if len(status.URL) <= gitLabMaxField {
		body.URL = status.URL
	}
	_, err := g.api.write(ctx, gitLabCall(http.MethodPost, repo, "/statuses/%s", in.SHA), body)
	switch {
	case refusedWith(err, http.StatusBadRequest) && strings.Contains(err.Error(), "Cannot transition status"):
		return nil // it is pending or running already
	case IsForbidden(err):
		return fmt.Errorf("%w; on a protected branch the token's role must be allowed to merge, or else set commitStatuses: false", err)
	}
	return err
}
