package forgetest

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

const (
	appID             = 4711
	installationToken = "stand-in-installation-token"
)

func (f *Forge) authorized(r *http.Request) bool {
	token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	switch {
	case f.appKey == nil:
		return token == Token
	case !strings.HasPrefix(r.URL.Path, "/app") && !strings.HasSuffix(r.URL.Path, "/installation"):
		return token == installationToken
	}
	var claims jwt.RegisteredClaims
	_, err := jwt.ParseWithClaims(token, &claims, func(*jwt.Token) (any, error) { return &f.appKey.PublicKey, nil },
		jwt.WithValidMethods([]string{"RS256"}), jwt.WithIssuer(strconv.Itoa(appID)), jwt.WithIssuedAt(), jwt.WithExpirationRequired())
	return err == nil && time.Until(claims.ExpiresAt.Time) <= 10*time.Minute
}

func (f *Forge) gitHubRoutes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /app", answer(http.StatusOK, object{"slug": "previews"}))
	mux.Handle("GET /users/previews[bot]", answer(http.StatusOK, object{"id": Postern, "login": "previews[bot]"}))
	mux.Handle("GET /users/github-actions[bot]", answer(http.StatusOK, object{"id": Postern, "login": "github-actions[bot]"}))
	mux.Handle("POST /app/installations/77/access_tokens", answer(http.StatusOK, object{"token": installationToken}))
	mux.HandleFunc("GET /user", func(w http.ResponseWriter, r *http.Request) {
		respond := answer(http.StatusOK, gitHubUser(Postern))
		if f.appKey != nil || f.workflow {
			respond = refuse(http.StatusForbidden, "Resource not accessible by integration")
		}
		respond(w, r)
	})

	route := func(method, path string, handler http.HandlerFunc) {
		mux.HandleFunc(method+" /repos/{owner}/{repo}"+path, handler)
	}
	route("GET", "/installation", f.onRepo(func(_ *Repo, _ *http.Request) reply { return answer(http.StatusOK, object{"id": 77}) }))
	route("GET", "/pulls", f.onRepo(func(repo *Repo, _ *http.Request) reply {
		return answerPage(repo.openPulls(), (*Pull).gitHubObject)
	}))
	route("GET", "/pulls/{number}", f.onPull(func(p *Pull, _ *http.Request) reply { return answer(http.StatusOK, p.gitHubObject()) }))
	route("GET", "/pulls/{number}/commits", f.onPull(serveCommits("sha")))
	route("GET", "/pulls/{number}/files", f.onPull((*Pull).serveGitHubFiles))
	route("GET", "/issues/{number}/comments", f.onPull(func(p *Pull, _ *http.Request) reply {
		return answerPage(p.comments, gitHubComment)
	}))
	route("POST", "/issues/{number}/comments", f.onPull((*Pull).serveNewComment))
	route("PATCH", "/issues/comments/{comment}", f.onRepo((*Repo).serveCommentEdit))
	route("GET", "/collaborators/{login}/permission", f.onRepo((*Repo).serveGitHubPermission))
	route("GET", "/commits/{commit}/status", f.onRepo((*Repo).serveGitHubStatuses))
	route("GET", "/commits/{commit}/check-runs", f.onRepo((*Repo).serveGitHubCheckRuns))
	route("GET", "/actions/runs", f.onRepo((*Repo).serveGitHubWorkflowRuns))
	route("GET", "/actions/runs/{run}/jobs", f.onRepo((*Repo).serveGitHubJobs))
	route("POST", "/statuses/{commit}", f.onRepo((*Repo).serveGitHubNewStatus))
	route("GET", "/tarball", f.onRepo((*Repo).serveGitHubTarball))
	route("GET", "/tarball/{ref...}", f.onRepo((*Repo).serveGitHubTarball))
	return mux
}

func gitHubUser(user User) object { return object{"id": user, "login": user.login()} }

func gitHubComment(comment *Comment) object {
	return object{
		"id": comment.ID, "user": gitHubUser(comment.Author), "body": comment.Body, "author_association": "MEMBER",
		"created_at": comment.CreatedAt.UTC().Format(time.RFC3339),
	}
}

func (p *Pull) gitHubObject() object {
	state, labels := Closed, []object{}
	if p.state.State == Open {
		state = Open
	}
	for _, label := range p.state.Labels {
		labels = append(labels, object{"name": label})
	}
	var headRepo any
	if id := p.forkID(); id != nil {
		headRepo = object{"id": id, "fork": true} // also of a branch in a repo that is itself a fork
	}
	return object{
		"id": p.Number + 5000, "number": p.Number, "state": state, "merged": p.state.State == Merged, "draft": p.state.Draft,
		"body":   p.state.Description,
		"labels": labels, "updated_at": p.state.UpdatedAt.UTC().Format(time.RFC3339),
		"head": object{"ref": p.state.Branch, "sha": p.state.Commit, "repo": headRepo},
		"base": object{"ref": p.state.Base, "repo": object{"id": p.repo.id}},
		"user": gitHubUser(p.state.Author),
	}
}

func (p *Pull) serveGitHubFiles(_ *http.Request) reply {
	return answerPage(p.state.Changed[:min(len(p.state.Changed), 3000)], func(change string) object {
		former, path := splitChange(change)
		if former == path {
			return object{"filename": path}
		}
		return object{"filename": path, "previous_filename": former}
	})
}

func (*Repo) serveGitHubPermission(r *http.Request) reply {
	permission := "read" // everyone's, in a public repo
	if login := r.PathValue("login"); login == Maintainer.login() || login == Postern.login() {
		permission = "write"
	}
	return answer(http.StatusOK, object{"permission": permission})
}

func (r *Repo) serveGitHubStatuses(request *http.Request) reply {
	latest, seen := []object{}, map[string]bool{}
	for _, status := range slices.Backward(r.statuses[request.PathValue("commit")]) {
		if !status.checkRun && !seen[status.Name] {
			latest = append(latest, object{"context": status.Name, "state": status.State})
			seen[status.Name] = true
		}
	}
	return answer(http.StatusOK, object{"statuses": latest})
}

func (r *Repo) serveGitHubCheckRuns(request *http.Request) reply {
	if r.forge.fineGrained {
		return refuse(http.StatusForbidden, "Resource not accessible by personal access token")
	}
	runs := []object{}
	for _, status := range r.named(request.PathValue("commit"), request.URL.Query().Get("check_name")) {
		if status.checkRun {
			runs = append(runs, gitHubCheckRun(status))
		}
	}
	return answer(http.StatusOK, object{"check_runs": runs})
}

// serveGitHubWorkflowRuns makes of each check run a workflow run with one job, under the same ID.
func (r *Repo) serveGitHubWorkflowRuns(request *http.Request) reply {
	runs := []object{}
	for _, status := range r.statuses[request.URL.Query().Get("head_sha")] {
		if status.checkRun {
			runs = append(runs, object{"id": status.ID})
		}
	}
	return answer(http.StatusOK, object{"workflow_runs": runs})
}

func (r *Repo) serveGitHubJobs(request *http.Request) reply {
	for _, statuses := range r.statuses {
		for _, status := range statuses {
			if strconv.FormatInt(status.ID, 10) == request.PathValue("run") {
				return answer(http.StatusOK, object{"jobs": []object{gitHubCheckRun(status)}})
			}
		}
	}
	return notFound()
}

func gitHubCheckRun(status Status) object {
	if status.State == "" {
		return object{"id": status.ID, "name": status.Name, "status": "in_progress", "conclusion": nil}
	}
	return object{"id": status.ID, "name": status.Name, "status": "completed", "conclusion": status.State}
}

func (r *Repo) serveGitHubNewStatus(request *http.Request) reply {
	fields, commit := readFields(request), request.PathValue("commit")
	_, known := r.commits[commit]
	validState := slices.Contains([]string{"pending", "success", "error", "failure"}, fields["state"])
	if !known || !validState || len([]rune(fields["description"])) > 140 {
		return refuse(http.StatusUnprocessableEntity, "Validation Failed")
	}
	return answer(http.StatusCreated, r.addStatus(commit, statusFrom(fields)))
}

func statusFrom(fields map[string]string) Status {
	return Status{Name: fields["context"], State: fields["state"], Description: fields["description"], URL: fields["target_url"]}
}

func (r *Repo) serveGitHubTarball(request *http.Request) reply {
	commit, found := r.resolve(request.PathValue("ref"))
	if !found {
		return notFound()
	}
	if r.forge.downloads == nil {
		return r.archive(commit)
	}
	link := url.Values{"repo": {strings.ToLower(r.Name)}, "commit": {commit}, "token": {DownloadToken}}
	return http.RedirectHandler(r.forge.downloads.URL+"/?"+link.Encode(), http.StatusFound).ServeHTTP
}

// serveDownload is the other host, which must never see the API's token.
func (f *Forge) serveDownload(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Authorization") != "" {
		f.logf("the token followed a redirect to another host")
	}
	defer f.lock()()
	query := r.URL.Query()
	respond := notFound()
	if repo := f.repos[query.Get("repo")]; repo != nil && query.Get("token") == DownloadToken {
		respond = repo.archive(query.Get("commit"))
	}
	respond(w, r)
}
