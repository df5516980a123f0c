package forgetest

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
)

const gitLabMaxChanges = 1000

func (f *Forge) gitLabRoutes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /user", func(w http.ResponseWriter, _ *http.Request) { answer(w, http.StatusOK, gitLabUser(Postern)) })

	route := func(method, path string, handler http.HandlerFunc) {
		mux.HandleFunc(method+" /projects/{project}"+path, handler)
	}
	route("GET", "/merge_requests", f.onRepo(func(repo *Repo, w http.ResponseWriter, r *http.Request) {
		answerPage(w, r, repo.openPulls(), (*Pull).gitLabObject)
	}))
	route("GET", "/merge_requests/{number}", f.onPull((*Pull).serveGitLabMergeRequest))
	route("GET", "/merge_requests/{number}/diffs", f.onPull((*Pull).serveGitLabDiffs))
	route("GET", "/merge_requests/{number}/notes", f.onPull(func(p *Pull, w http.ResponseWriter, r *http.Request) {
		answerPage(w, r, p.comments, func(c *Comment) object { return object{"id": c.ID, "author": gitLabUser(c.Author), "body": c.Body} })
	}))
	route("POST", "/merge_requests/{number}/notes", f.onPull((*Pull).serveNewComment))
	route("PUT", "/merge_requests/{number}/notes/{comment}", f.onRepo((*Repo).serveCommentEdit))
	route("GET", "/members/all/{user}", serveGitLabMember)
	route("GET", "/repository/commits/{commit}/statuses", f.onRepo(func(repo *Repo, w http.ResponseWriter, r *http.Request) {
		answerPage(w, r, repo.named(r.PathValue("commit"), r.URL.Query().Get("name")), func(s Status) object { return object{"id": s.ID, "status": s.State} })
	}))
	route("POST", "/statuses/{commit}", f.onRepo((*Repo).serveGitLabNewStatus))
	route("GET", "/repository/archive.tar.gz", f.onRepo(func(repo *Repo, w http.ResponseWriter, r *http.Request) {
		if commit, found := repo.resolve(r.URL.Query().Get("sha")); found {
			repo.serveArchive(w, commit)
			return
		}
		notFound(w)
	}))
	return mux
}

func gitLabUser(user User) object { return object{"id": user, "username": user.login()} }

func (p *Pull) gitLabObject() object {
	state := p.state.State
	if state == Open {
		state = "opened"
	}
	return object{
		"id": p.Number + 5000, "iid": p.Number, "state": state, "draft": p.state.Draft, "sha": p.state.Commit,
		"source_branch": p.state.Branch, "target_branch": p.state.Base, "source_project_id": p.forkID(), "target_project_id": p.repo.id,
		"labels": append([]string{}, p.state.Labels...), "updated_at": p.state.UpdatedAt.Format("2006-01-02T15:04:05.000Z07:00"),
	}
}

func (p *Pull) serveGitLabMergeRequest(w http.ResponseWriter, _ *http.Request) {
	request := p.gitLabObject()
	switch count := len(p.state.Changed); {
	case p.state.Preparing:
		request["changes_count"], request["diff_refs"] = nil, nil
	case count == 0:
		request["changes_count"], request["diff_refs"] = nil, object{"base_sha": p.state.Commit, "head_sha": p.state.Commit}
	case count > gitLabMaxChanges:
		request["changes_count"] = fmt.Sprint(gitLabMaxChanges, "+")
	default:
		request["changes_count"] = strconv.Itoa(count)
	}
	answer(w, http.StatusOK, request)
}

func (p *Pull) serveGitLabDiffs(w http.ResponseWriter, r *http.Request) {
	if size, _ := strconv.Atoi(r.URL.Query().Get("per_page")); size > 30 {
		refuse(w, http.StatusInternalServerError, "500 Internal Server Error")
		return
	}
	changed := p.state.Changed[:min(len(p.state.Changed), gitLabMaxChanges)]
	if p.state.Preparing {
		changed = nil
	}
	answerPage(w, r, changed, func(change string) object {
		former, path := splitChange(change)
		return object{"old_path": former, "new_path": path}
	})
}

func serveGitLabMember(w http.ResponseWriter, r *http.Request) {
	id, _ := strconv.Atoi(r.PathValue("user"))
	if level, member := map[User]int{Postern: 30, Maintainer: 40, Reader: 20}[User(id)]; member {
		answer(w, http.StatusOK, object{"access_level": level})
		return
	}
	notFound(w)
}

func (r *Repo) serveGitLabNewStatus(w http.ResponseWriter, request *http.Request) {
	fields, commit := readFields(request), request.PathValue("commit")
	status, before := statusFrom(fields), ""
	if history := r.named(commit, status.Name); len(history) > 0 {
		before = history[len(history)-1].State
	}
	_, known := r.commits[commit]
	switch {
	case !known:
		refuse(w, http.StatusNotFound, "404 Commit Not Found")
	case fields["ref"] == "" && r.onlyInFork(commit):
		refuse(w, http.StatusNotFound, "404 References for commit Not Found")
	case !slices.Contains([]string{"pending", "running", "success", "failed", "canceled"}, status.State):
		answer(w, http.StatusBadRequest, object{"error": "state does not have a valid value"})
	case status.State == "pending" && before == "pending", status.State == "running" && before == "running":
		refuse(w, http.StatusBadRequest, "Cannot transition status via :enqueue from :"+before)
	default:
		answer(w, http.StatusCreated, r.addStatus(commit, status))
	}
}

func (r *Repo) onlyInFork(commit string) bool {
	return slices.ContainsFunc(r.openPulls(), func(p *Pull) bool { return p.state.Fork && p.state.Commit == commit })
}
