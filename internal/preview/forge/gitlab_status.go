package forge

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"postern.dev/postern/internal/document/clip"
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
	var jobs jobSurvey
	if pipeline.SHA == pull.Commit && pipeline.ProjectID == request.TargetProjectID {
		if jobs, err = g.surveyJobs(ctx, pull.Repo, pipeline, status.Name); err != nil {
			return err
		}
	}

	states := map[State]string{Waiting: "pending", Running: "running", Passed: "success", Failed: "failed", Withdrawn: "success"}
	switch {
	case jobs.passed, jobs.holding && jobs.started: // the latter when the job that had passed is retried
		return g.postStatus(ctx, pull.Repo, pipeline, status, states[status.State])
	case jobs.holding && status.State != Waiting && status.State != Running:
		// The first release joined any pipeline. Left alone, its status would hold this one for ever.
		return g.postStatus(ctx, pull.Repo, pipeline, status, "canceled")
	case status.State == Withdrawn:
		return nil
	}
	return ErrNoPipeline
}

// A jobSurvey is what a pipeline's jobs mean for one status.
type jobSurvey struct {
	// passed and started are true if a job other than Postern's has. Such a job decides the pipeline's outcome.
	passed, started bool
	// holding is true if the status is in the pipeline, and unfinished.
	holding bool
}

// surveyJobs stops at the first job that has passed.
func (g *gitLab) surveyJobs(ctx context.Context, repo string, in gitLabPipeline, name string) (survey jobSurvey, err error) {
	type job struct {
		Name, Status string
		PipelineID   int64 `json:"pipeline_id"`
	}
	module, _, _ := strings.Cut(name, "/")
	c := gitLabCall(http.MethodGet, repo, "/repository/commits/%s/statuses", in.SHA)
	c.query = url.Values{"pipeline_id": {strconv.FormatInt(in.ID, 10)}}
	_, err = walkItems(ctx, g.api, c, func(j job) (bool, error) {
		unfinished := j.Status == "pending" || j.Status == "running"
		switch {
		case j.PipelineID != in.ID: // older versions ignore the filter
		case j.Name == name:
			survey.holding = survey.holding || unfinished
		case !strings.HasPrefix(j.Name, module+"/"):
			survey.passed = j.Status == "success"
			survey.started = survey.started || unfinished || j.Status == "failed" || j.Status == "canceled"
		}
		return survey.passed, nil
	})
	return survey, err
}

func (g *gitLab) postStatus(ctx context.Context, repo string, in gitLabPipeline, status Status, state string) error {
	description := clip.Runes(status.Description, gitLabMaxField)
	body := statusBody{Context: status.Name, State: state, Description: description, Ref: in.Ref, Pipeline: in.ID}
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
