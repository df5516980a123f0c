package forgetest

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
)

// A pipeline is the newest that GitLab has for a commit. Its jobs are among the commit's statuses.
type pipeline struct {
	id int64
	// empty is its status while it has no jobs.
	empty string
}

// Pipeline starts a new pipeline for a commit, with a job in each of the states. Until it has a job, its status is empty:
// "skipped" after [skip ci], or "failed" for a file that does not parse. Every commit begins with one that has passed.
func (r *Repo) Pipeline(commit, empty string, jobs ...string) {
	defer r.forge.lock()()
	r.startPipeline(commit, empty, jobs...)
}

func (r *Repo) startPipeline(commit, empty string, jobs ...string) {
	r.pipelines[commit] = pipeline{id: r.forge.newID(), empty: empty}
	for i, state := range jobs {
		r.addStatus(commit, Status{Name: fmt.Sprint("job ", i), State: state})
	}
}

// NoPipeline leaves a commit as it is in a project with no CI.
func (r *Repo) NoPipeline(commit string) {
	defer r.forge.lock()()
	delete(r.pipelines, commit)
	delete(r.statuses, commit)
}

// Protect makes every branch one that a Developer may not merge to, and so may not post a status on.
func (r *Repo) Protect() {
	defer r.forge.lock()()
	r.protected = true
}

// PipelineStatus is what GitLab makes of the jobs of a commit's newest pipeline, or "" if there is none.
func (r *Repo) PipelineStatus(commit string) string {
	defer r.forge.lock()()
	var states []string
	for _, job := range r.latestJobs(commit) {
		if job.pipeline == r.pipelines[commit].id {
			states = append(states, job.State)
		}
	}
	for _, state := range []string{"running", "pending", "failed", "canceled", "success", "skipped"} {
		if slices.Contains(states, state) {
			return state
		}
	}
	return r.pipelines[commit].empty
}

// latestJobs leaves out each job that a later one of the same name has replaced in its pipeline.
func (r *Repo) latestJobs(commit string) []Status {
	all := r.statuses[commit]
	return slices.DeleteFunc(slices.Clone(all), func(job Status) bool {
		return slices.ContainsFunc(all, func(other Status) bool {
			return other.Name == job.Name && other.pipeline == job.pipeline && other.ID > job.ID
		})
	})
}

func (p *Pull) headPipeline() object {
	head, exists := p.repo.pipelines[p.state.Commit]
	if !exists {
		return nil
	}
	ref := p.state.Branch
	if p.state.Fork {
		ref = fmt.Sprintf("refs/merge-requests/%d/head", p.Number)
	}
	return object{"id": head.id, "project_id": p.repo.id, "sha": p.state.Commit, "ref": ref}
}

// serveGitLabStatuses ignores the parameter pipeline_id, as older versions do.
func (r *Repo) serveGitLabStatuses(request *http.Request) reply {
	name := request.URL.Query().Get("name")
	jobs := slices.DeleteFunc(r.latestJobs(request.PathValue("commit")), func(job Status) bool { return name != "" && job.Name != name })
	return answerPage(jobs, func(job Status) object {
		return object{"id": job.ID, "name": job.Name, "status": job.State, "pipeline_id": job.pipeline}
	})
}

// serveGitLabNewStatus adds a job to the commit's newest pipeline, and makes a pipeline if there is none.
func (r *Repo) serveGitLabNewStatus(request *http.Request) reply {
	fields, commit := readFields(request), request.PathValue("commit")
	status, before := statusFrom(fields), ""
	if history := r.named(commit, status.Name); len(history) > 0 {
		before = history[len(history)-1].State
	}
	_, known := r.commits[commit]
	newest := strconv.FormatInt(r.pipelines[commit].id, 10)
	switch {
	case !known:
		return refuse(http.StatusNotFound, "404 Commit Not Found")
	case cmp.Or(fields["pipeline_id"], newest) != newest:
		return refuse(http.StatusNotFound, "404 Pipeline for pipeline_id, sha and ref Not Found")
	case r.protected:
		return refuse(http.StatusForbidden, "403 Forbidden")
	case !slices.Contains([]string{"pending", "running", "success", "failed", "canceled"}, status.State):
		return answer(http.StatusBadRequest, object{"error": "state does not have a valid value"})
	case status.State == "pending" && before == "pending", status.State == "running" && before == "running":
		return refuse(http.StatusBadRequest, "Cannot transition status via :enqueue from :"+before)
	case newest == "0":
		r.startPipeline(commit, "created")
	}
	return answer(http.StatusCreated, r.addStatus(commit, status))
}
