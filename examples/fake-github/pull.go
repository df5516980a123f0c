package main

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"postern.dev/postern/internal/preview/forge"
	"postern.dev/postern/internal/preview/forge/forgetest"
)

const (
	repoName   = "acme/shop"
	number     = 12
	statusName = "postern/shop"
	patience   = 3 * time.Minute
)

var errNotOpen = errors.New("no pull request is open: push first")

// A request is what a command sends to the running stand-in.
type request struct {
	Files forgetest.Files `json:"files,omitempty"`
	Text  string          `json:"text,omitempty"`
}

// A pullRequest is the stand-in's only one. Each of its commands waits for Postern, and returns what a person would then see.
type pullRequest struct {
	repo *forgetest.Repo

	mu   sync.Mutex // one command at a time
	pull *forgetest.Pull
	open bool
}

func newHandler() http.Handler {
	gitHub, api := forgetest.Unstarted(forge.GitHub, log.Printf)
	p := &pullRequest{repo: gitHub.Repo(repoName)}
	mux := http.NewServeMux()
	mux.Handle("/api/", api)
	mux.Handle("POST /push", p.handle(p.push))
	mux.Handle("POST /comment", p.handle(p.comment))
	mux.Handle("POST /close", p.handle(p.close))
	return mux
}

func (p *pullRequest) handle(command func(context.Context, request) (string, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var body request
		if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		text, err := command(r.Context(), body)
		if err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
			return
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		fmt.Fprint(w, text)
	}
}

func (p *pullRequest) push(ctx context.Context, body request) (string, error) {
	commit := p.commit(body.Files)
	var status forgetest.Status
	err := await(ctx, func() bool {
		statuses := p.repo.Statuses(commit, statusName)
		if len(statuses) == 0 {
			return false
		}
		status = statuses[len(statuses)-1]
		return status.State != "pending"
	})
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("Pushed %s to %s#%d. Its commit status %s is: %s\n\n%s",
		commit[:7], repoName, number, statusName, status.State, p.previewComment()), nil
}

// commit hashes the files and their parent, but no time, so that every reader gets the hashes that the tutorial shows.
func (p *pullRequest) commit(files forgetest.Files) string {
	var parent string
	if p.pull != nil {
		parent = p.pull.Head()
	}
	commit := fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, parent, files)))[:40]
	p.repo.CommitAs(commit, files)

	if p.pull == nil {
		p.pull = p.repo.Open(number, forgetest.PullState{Author: forgetest.Maintainer, Commit: commit})
	} else {
		p.pull.MoveTo(commit)
		p.pull.Become(forgetest.Open)
	}
	p.open = true
	return commit
}

func (p *pullRequest) comment(ctx context.Context, body request) (string, error) {
	if !p.open {
		return "", errNotOpen
	}
	before := len(p.pull.Comments(forgetest.Postern))
	p.pull.Say(forgetest.Maintainer, body.Text)
	if !strings.HasPrefix(body.Text, "/postern") {
		return "Commented. Postern answers only what starts with /postern.\n", nil
	}

	var comments []forgetest.Comment
	err := await(ctx, func() bool {
		comments = p.pull.Comments(forgetest.Postern)
		return len(comments) > before
	})
	if err != nil {
		return "", err
	}
	return "Postern answers:\n\n" + quote(comments[before]), nil
}

func (p *pullRequest) close(ctx context.Context, _ request) (string, error) {
	if !p.open {
		return "", errNotOpen
	}
	p.pull.Become(forgetest.Closed)
	p.open = false
	if err := await(ctx, func() bool { return strings.Contains(p.previewComment(), "was removed") }); err != nil {
		return "", err
	}
	return fmt.Sprintf("Closed %s#%d.\n\n%s", repoName, number, p.previewComment()), nil
}

// previewComment is Postern's first comment, which it edits as the preview changes.
func (p *pullRequest) previewComment() string {
	comments := p.pull.Comments(forgetest.Postern)
	if len(comments) == 0 {
		return ""
	}
	return quote(comments[0])
}

// quote sets a comment off from what is around it, and leaves out the marker that GitHub would hide.
func quote(comment forgetest.Comment) string {
	var text strings.Builder
	for line := range strings.Lines(comment.Body) {
		if !strings.HasPrefix(line, "<!--") {
			fmt.Fprintln(&text, strings.TrimSpace("| "+line))
		}
	}
	return text.String()
}

func await(ctx context.Context, done func() bool) error {
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, patience, true, func(context.Context) (bool, error) { return done(), nil })
	if err != nil {
		return fmt.Errorf("no outcome within %s: is `postern dev` running with --write-to-forges, and a blueprint named shop?", patience)
	}
	return nil
}
