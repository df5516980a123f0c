package forgetest

import (
	"fmt"
	"net/http"
	"strconv"
)

const gitLabMaxChanges = 1000

func (f *Forge) gitLabRoutes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /user", func(w http.ResponseWriter, r *http.Request) { answer(http.StatusOK, gitLabUser(f.self))(w, r) })

	route := func(method, path string, handler http.HandlerFunc) {
		mux.HandleFunc(method+" /projects/{project}"+path, handler)
	}
	route("GET", "/merge_requests", f.onRepo(func(repo *Repo, _ *http.Request) reply {
		return answerPage(repo.openPulls(), (*Pull).gitLabObject)
	}))
	route("GET", "/merge_requests/{number}", f.onPull((*Pull).serveGitLabMergeRequest))
	route("GET", "/merge_requests/{number}/commits", f.onPull(serveCommits("id")))
	route("GET", "/merge_requests/{number}/diffs", f.onPull((*Pull).serveGitLabDiffs))
	route("GET", "/merge_requests/{number}/notes", f.onPull(func(p *Pull, _ *http.Request) reply {
		return answerPage(p.comments, func(c *Comment) object {
			return object{"id": c.ID, "author": gitLabUser(c.Author), "body": c.Body, "created_at": c.CreatedAt}
		})
	}))
	route("POST", "/merge_requests/{number}/notes", f.onPull((*Pull).serveNewComment))
	route("PUT", "/merge_requests/{number}/notes/{comment}", f.onRepo((*Repo).serveCommentEdit))
	route("GET", "/members/all/{user}", f.onRepo((*Repo).serveGitLabMember))
	route("GET", "/repository/commits/{commit}/statuses", f.onRepo((*Repo).serveGitLabStatuses))
	route("POST", "/statuses/{commit}", f.onRepo((*Repo).serveGitLabNewStatus))
	route("GET", "/repository/archive.tar.gz", f.onRepo(func(repo *Repo, r *http.Request) reply {
		return repo.archive(r.URL.Query().Get("sha"))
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
		"description":   p.state.Description,
		"source_branch": p.state.Branch, "target_branch": p.state.Base, "source_project_id": p.forkID(), "target_project_id": p.repo.id,
		"labels": append([]string{}, p.state.Labels...), "updated_at": p.state.UpdatedAt.Format("2006-01-02T15:04:05.000Z07:00"),
		"author": gitLabUser(p.state.Author),
	}
}

func (p *Pull) serveGitLabMergeRequest(_ *http.Request) reply {
	request := p.gitLabObject()
	request["head_pipeline"] = p.headPipeline()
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
	return answer(http.StatusOK, request)
}

func (p *Pull) serveGitLabDiffs(r *http.Request) reply {
	if size, _ := strconv.Atoi(r.URL.Query().Get("per_page")); size > 30 {
		return refuse(http.StatusInternalServerError, "500 Internal Server Error")
	}
	changed := p.state.Changed[:min(len(p.state.Changed), gitLabMaxChanges)]
	if p.state.Preparing {
		changed = nil
	}
	return answerPage(changed, func(change string) object {
		former, path := splitChange(change)
		return object{"old_path": former, "new_path": path}
	})
}

func (*Repo) serveGitLabMember(r *http.Request) reply {
	id, _ := strconv.Atoi(r.PathValue("user"))
	if level, member := map[User]int{Postern: 30, Maintainer: 40, Reader: 20}[User(id)]; member {
		return answer(http.StatusOK, object{"access_level": level})
	}
	return notFound()
}
