package forgetest

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"postern.dev/postern/internal/preview/forge"
)

// Files are a commit's contents by name.
type Files map[string]string

// Link makes a file whose content starts with it a symbolic link to the rest.
const Link = "link to "

// A Repo is a repository. Its methods are what people and their CI do.
type Repo struct {
	Name string

	forge    *Forge
	id       int64
	commits  map[string]Files
	branches map[string]string
	pulls    map[int]*Pull
	statuses map[string][]Status // by commit, oldest first

	pipelines map[string]pipeline // by commit
	protected bool
}

// A Status is a commit status, a check run or a job, in its forge's own words.
type Status struct {
	ID                            int64
	Name, State, Description, URL string

	checkRun bool
	pipeline int64
}

// Repo makes a repository.
func (f *Forge) Repo(name string) *Repo {
	defer f.lock()()
	repo := &Repo{
		Name: name, forge: f, id: f.newID(), pipelines: map[string]pipeline{},
		commits: map[string]Files{}, branches: map[string]string{}, pulls: map[int]*Pull{}, statuses: map[string][]Status{},
	}
	f.repos[strings.ToLower(name)] = repo
	return repo
}

// Commit stores files under a new hash, and returns it.
func (r *Repo) Commit(files Files) string {
	defer r.forge.lock()()
	commit := fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, r.forge.newID())))[:40]
	r.store(commit, files)
	return commit
}

// CommitAs stores files under a hash that a recorded delivery names.
func (r *Repo) CommitAs(commit string, files Files) {
	defer r.forge.lock()()
	r.store(commit, files)
}

func (r *Repo) store(commit string, files Files) {
	r.commits[commit] = files
	if r.forge.Kind == forge.GitLab {
		r.startPipeline(commit, "created", "success")
	}
}

// Branch points a branch at a commit. The default branch is main.
func (r *Repo) Branch(name, commit string) {
	defer r.forge.lock()()
	r.branches[name] = commit
}

// Statuses gives the history of one name on a commit.
func (r *Repo) Statuses(commit, name string) []Status {
	defer r.forge.lock()()
	return r.named(commit, name)
}

func (r *Repo) named(commit, name string) []Status {
	return slices.DeleteFunc(slices.Clone(r.statuses[commit]), func(status Status) bool { return status.Name != name })
}

func (r *Repo) addStatus(commit string, status Status) object {
	status.ID, status.pipeline = r.forge.newID(), r.pipelines[commit].id
	r.statuses[commit] = append(r.statuses[commit], status)
	return object{"id": status.ID}
}

func (r *Repo) openPulls() []*Pull {
	var open []*Pull
	for _, number := range slices.Sorted(maps.Keys(r.pulls)) {
		if r.pulls[number].state.State == Open {
			open = append(open, r.pulls[number])
		}
	}
	return open
}

// resolve finds the commit of a branch, or of a hash. An empty ref is the default branch.
func (r *Repo) resolve(ref string) (commit string, found bool) {
	commit = cmp.Or(r.branches[cmp.Or(ref, "main")], ref)
	_, found = r.commits[commit]
	return commit, found
}

// The states of a pull request.
const (
	Open   = "open"
	Closed = "closed"
	Merged = "merged"
)

// PullState is what can be changed of a pull request. Its zero values are
// filled in as an open one, from feature into main, updated just now.
type PullState struct {
	Author                      User
	State, Commit, Branch, Base string
	Description                 string
	Draft                       bool
	Labels                      []string
	// Changed holds file names, or "old => new" for one that moved.
	Changed []string
	// Preparing is GitLab before it has made the diff.
	Preparing         bool
	Fork, ForkDeleted bool
	UpdatedAt         time.Time
}

// A Pull is a pull request.
type Pull struct {
	Number int

	repo     *Repo
	state    PullState
	comments []*Comment
	earlier  []string // the commits before the head
}

// A Comment is a comment or a note.
type Comment struct {
	ID        int64
	Author    User
	Body      string
	Edits     int
	CreatedAt time.Time
}

// Open makes a pull request.
func (r *Repo) Open(number int, state PullState) *Pull {
	state.State = cmp.Or(state.State, Open)
	state.Branch = cmp.Or(state.Branch, "feature")
	state.Base = cmp.Or(state.Base, "main")
	state.UpdatedAt = cmp.Or(state.UpdatedAt, time.Now())
	defer r.forge.lock()()
	r.pulls[number] = &Pull{Number: number, repo: r, state: state}
	return r.pulls[number]
}

// Change edits a pull request.
func (p *Pull) Change(edit func(*PullState)) {
	defer p.repo.forge.lock()()
	p.state.UpdatedAt = time.Now()
	edit(&p.state)
}

// Become sets the state to Open, Closed or Merged.
func (p *Pull) Become(state string) { p.Change(func(s *PullState) { s.State = state }) }

// Push makes a commit the head, and returns it.
func (p *Pull) Push(files Files) string {
	commit := p.repo.Commit(files)
	p.MoveTo(commit)
	return commit
}

// MoveTo makes a stored commit the head.
func (p *Pull) MoveTo(commit string) {
	p.Change(func(s *PullState) { p.earlier, s.Commit = append(p.earlier, s.Commit), commit })
}

// serveCommits answers with each commit's hash in the named field.
func serveCommits(field string) func(*Pull, *http.Request) reply {
	return func(p *Pull, _ *http.Request) reply {
		return answerPage(append(slices.Clone(p.earlier), p.state.Commit), func(commit string) object { return object{field: commit} })
	}
}

// ForkProject makes a fork's own project visible, under the ID by which GitLab names it.
func (p *Pull) ForkProject() *Repo { return p.repo.forge.Repo(fmt.Sprint(p.forkID())) }

// Head is the newest commit.
func (p *Pull) Head() string {
	defer p.repo.forge.lock()()
	return p.state.Commit
}

// Comments gives those of one author, oldest first.
func (p *Pull) Comments(author User) []Comment {
	defer p.repo.forge.lock()()
	var found []Comment
	for _, comment := range p.comments {
		if comment.Author == author {
			found = append(found, *comment)
		}
	}
	return found
}

// DeleteComments removes those of one author.
func (p *Pull) DeleteComments(author User) {
	defer p.repo.forge.lock()()
	p.comments = slices.DeleteFunc(p.comments, func(comment *Comment) bool { return comment.Author == author })
}

func (p *Pull) addComment(author User, body string) *Comment {
	comment := &Comment{ID: p.repo.forge.newID(), Author: author, Body: body, CreatedAt: time.Now()}
	p.comments = append(p.comments, comment)
	p.state.UpdatedAt = time.Now()
	return comment
}

func (p *Pull) serveNewComment(request *http.Request) reply {
	body := readFields(request)["body"]
	if !validComment(body) {
		return refuse(http.StatusUnprocessableEntity, "Validation Failed")
	}
	return answer(http.StatusCreated, object{"id": p.addComment(p.repo.forge.self, body).ID})
}

func (r *Repo) serveCommentEdit(request *http.Request) reply {
	body := readFields(request)["body"]
	if !validComment(body) {
		return refuse(http.StatusUnprocessableEntity, "Validation Failed")
	}
	for _, pull := range r.pulls {
		for _, comment := range pull.comments {
			if strconv.FormatInt(comment.ID, 10) != request.PathValue("comment") {
				continue
			}
			if comment.Author != r.forge.self && r.forge.Kind == forge.GitLab {
				return refuse(http.StatusForbidden, "403 Forbidden")
			}
			comment.Body = body
			comment.Edits++
			return answer(http.StatusOK, object{"id": comment.ID})
		}
	}
	return notFound()
}

func validComment(body string) bool { return body != "" && len([]rune(body)) <= 65536 }

// forkID is the repo that holds the branch, as JSON: null once it is deleted.
func (p *Pull) forkID() any {
	switch {
	case p.state.ForkDeleted:
		return nil
	case p.state.Fork:
		return p.repo.id + 1_000_000
	}
	return p.repo.id
}

func splitChange(change string) (former, path string) {
	if former, path, moved := strings.Cut(change, " => "); moved {
		return former, path
	}
	return change, change
}

// onRepo and onPull look up what a route names. GitHub's routes have an owner and a repo, and GitLab's a project.
func (f *Forge) onRepo(serve func(*Repo, *http.Request) reply) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		name := cmp.Or(r.PathValue("project"), r.PathValue("owner")+"/"+r.PathValue("repo"))
		respond := notFound()
		if repo := f.repos[strings.ToLower(name)]; repo != nil {
			respond = serve(repo, r)
		}
		respond(w, r)
	}
}

func (f *Forge) onPull(serve func(*Pull, *http.Request) reply) http.HandlerFunc {
	return f.onRepo(func(repo *Repo, r *http.Request) reply {
		number, _ := strconv.Atoi(r.PathValue("number"))
		if pull := repo.pulls[number]; pull != nil {
			return serve(pull, r)
		}
		return notFound()
	})
}
