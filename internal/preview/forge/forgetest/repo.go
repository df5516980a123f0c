package forgetest

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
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
}

// A Status is a commit status, a check run or a job, in its forge's own words.
type Status struct {
	ID                            int64
	Name, State, Description, URL string

	checkRun bool
}

// Repo makes a repository.
func (f *Forge) Repo(name string) *Repo {
	defer f.lock()()
	repo := &Repo{
		Name: name, forge: f, id: f.newID(),
		commits: map[string]Files{}, branches: map[string]string{}, pulls: map[int]*Pull{}, statuses: map[string][]Status{},
	}
	f.repos[strings.ToLower(name)] = repo
	return repo
}

// Commit stores files under a new hash, and returns it.
func (r *Repo) Commit(files Files) string {
	defer r.forge.lock()()
	commit := fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, r.forge.newID())))[:40]
	r.commits[commit] = files
	return commit
}

// CommitAs stores files under a hash that a recorded delivery names.
func (r *Repo) CommitAs(commit string, files Files) {
	defer r.forge.lock()()
	r.commits[commit] = files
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
	status.ID = r.forge.newID()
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

func (r *Repo) resolve(ref string) (commit string, found bool) {
	if ref == "" {
		ref = "main"
	}
	if commit, isBranch := r.branches[ref]; isBranch {
		ref = commit
	}
	_, found = r.commits[ref]
	return ref, found
}

// serveArchive writes what git archive does: a pax header, then one top folder.
func (r *Repo) serveArchive(w http.ResponseWriter, commit string) {
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	archive, check := tar.NewWriter(compressor), r.forge.check
	top := strings.ReplaceAll(r.Name, "/", "-") + "-" + commit[:7] + "/"
	check(archive.WriteHeader(&tar.Header{Typeflag: tar.TypeXGlobalHeader, Name: "pax_global_header", PAXRecords: map[string]string{"comment": commit}}))
	check(archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: top, Mode: 0o775}))
	for _, name := range slices.Sorted(maps.Keys(r.commits[commit])) {
		content := r.commits[commit][name]
		if target, isLink := strings.CutPrefix(content, Link); isLink {
			check(archive.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: top + name, Linkname: target}))
			continue
		}
		check(archive.WriteHeader(&tar.Header{Name: top + name, Mode: 0o664, Size: int64(len(content))}))
		_, err := archive.Write([]byte(content))
		check(err)
	}
	check(archive.Close())
	check(compressor.Close())
	w.Header().Set("Content-Type", "application/x-gzip")
	_, _ = packed.WriteTo(w) // the caller may have gone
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
	State, Commit, Branch, Base string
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
}

// A Comment is a comment or a note.
type Comment struct {
	ID     int64
	Author User
	Body   string
	Edits  int
}

// Open makes a pull request.
func (r *Repo) Open(number int, state PullState) *Pull {
	for field, value := range map[*string]string{&state.State: Open, &state.Branch: "feature", &state.Base: "main"} {
		if *field == "" {
			*field = value
		}
	}
	if state.UpdatedAt.IsZero() {
		state.UpdatedAt = time.Now()
	}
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
	p.Change(func(s *PullState) { s.Commit = commit })
	return commit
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
	comment := &Comment{ID: p.repo.forge.newID(), Author: author, Body: body}
	p.comments, p.state.UpdatedAt = append(p.comments, comment), time.Now()
	return comment
}

func (p *Pull) serveNewComment(w http.ResponseWriter, r *http.Request) {
	if body, ok := commentBody(w, r); ok {
		answer(w, http.StatusCreated, object{"id": p.addComment(Postern, body).ID})
	}
}

func (r *Repo) serveCommentEdit(w http.ResponseWriter, request *http.Request) {
	for _, pull := range r.pulls {
		for _, comment := range pull.comments {
			if strconv.FormatInt(comment.ID, 10) != request.PathValue("comment") {
				continue
			}
			if body, ok := commentBody(w, request); ok {
				comment.Body, comment.Edits = body, comment.Edits+1
				answer(w, http.StatusOK, object{"id": comment.ID})
			}
			return
		}
	}
	notFound(w)
}

func commentBody(w http.ResponseWriter, r *http.Request) (string, bool) {
	body := readFields(r)["body"]
	ok := body != "" && len([]rune(body)) <= 65536
	if !ok {
		refuse(w, http.StatusUnprocessableEntity, "Validation Failed")
	}
	return body, ok
}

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
func (f *Forge) onRepo(handle func(*Repo, http.ResponseWriter, *http.Request)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		name := r.PathValue("project")
		if name == "" {
			name = r.PathValue("owner") + "/" + r.PathValue("repo")
		}
		if repo := f.repos[strings.ToLower(name)]; repo != nil {
			handle(repo, w, r)
			return
		}
		notFound(w)
	}
}

func (f *Forge) onPull(handle func(*Pull, http.ResponseWriter, *http.Request)) http.HandlerFunc {
	return f.onRepo(func(repo *Repo, w http.ResponseWriter, r *http.Request) {
		number, _ := strconv.Atoi(r.PathValue("number"))
		if pull := repo.pulls[number]; pull != nil {
			handle(pull, w, r)
			return
		}
		notFound(w)
	})
}
