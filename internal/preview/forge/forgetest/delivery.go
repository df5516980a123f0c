package forgetest

import (
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"

	"postern.dev/postern/internal/preview/forge"
)

// A Delivery is a webhook, which a test may send at any time, often, or never.
type Delivery struct {
	Header http.Header
	Body   []byte
}

// Sign makes a delivery of an event's body. The event is the value of X-GitHub-Event or X-Gitlab-Event.
func (f *Forge) Sign(event string, body []byte) Delivery {
	header := http.Header{"Content-Type": {"application/json"}}
	if f.Kind == forge.GitLab {
		header.Set("X-Gitlab-Event", event)
		header.Set("Idempotency-Key", rand.Text())
		header.Set("X-Gitlab-Token", WebhookSecret)
		return Delivery{Header: header, Body: body}
	}
	mac := hmac.New(sha256.New, []byte(WebhookSecret))
	mac.Write(body)
	header.Set("X-GitHub-Event", event)
	header.Set("X-GitHub-Delivery", rand.Text())
	header.Set("X-Hub-Signature-256", fmt.Sprintf("sha256=%x", mac.Sum(nil)))
	return Delivery{Header: header, Body: body}
}

func (r *Repo) delivery(event string, payload object) Delivery {
	if r.forge.Kind == forge.GitLab {
		payload["project"] = object{"id": r.id, "path_with_namespace": r.Name}
	} else {
		payload["repository"] = object{"id": r.id, "full_name": r.Name}
	}
	body, err := json.Marshal(payload)
	r.forge.check(err)
	return r.forge.Sign(event, body)
}

// Event makes a delivery about the pull request as it is now. The action is GitHub's, and is translated for GitLab.
func (p *Pull) Event(action string) Delivery {
	defer p.repo.forge.lock()()
	if p.repo.forge.Kind == forge.GitHub {
		return p.repo.delivery("pull_request", object{"action": action, "number": p.Number, "pull_request": p.gitHubObject()})
	}
	attributes := p.gitLabObject()
	attributes["action"] = cmp.Or(map[string]string{"opened": "open", "reopened": "reopen", "closed": "close"}[action], "update")
	if action == "closed" && p.state.State == Merged {
		attributes["action"] = "merge"
	}
	return p.repo.delivery("Merge Request Hook", object{"object_kind": "merge_request", "object_attributes": attributes})
}

// Say adds a comment, and returns the delivery that tells of it.
func (p *Pull) Say(author User, body string) Delivery {
	defer p.repo.forge.lock()()
	comment := p.addComment(author, body)
	if p.repo.forge.Kind == forge.GitHub {
		issue := object{"number": p.Number, "pull_request": object{}}
		return p.repo.delivery("issue_comment", object{"action": "created", "issue": issue, "comment": gitHubComment(comment)})
	}
	note := object{"id": comment.ID, "note": body, "noteable_type": "MergeRequest"}
	return p.repo.delivery("Note Hook", object{"object_kind": "note", "object_attributes": note, "merge_request": p.gitLabObject()})
}

// Check records a check run or a job as Running, Passed or Failed, and returns the delivery that tells of it.
func (r *Repo) Check(commit, name string, state forge.State) Delivery {
	defer r.forge.lock()()
	if r.forge.Kind == forge.GitHub {
		status := Status{Name: name, State: map[forge.State]string{forge.Passed: "success", forge.Failed: "failure"}[state], checkRun: true}
		r.addStatus(commit, status)
		run := gitHubCheckRun(status)
		run["head_sha"], run["pull_requests"] = commit, []object{}
		return r.delivery("check_run", object{"action": "completed", "check_run": run})
	}
	word := map[forge.State]string{forge.Running: "running", forge.Passed: "success", forge.Failed: "failed"}[state]
	r.addStatus(commit, Status{Name: name, State: word})
	return r.delivery("Job Hook", object{"object_kind": "build", "sha": commit, "build_name": name, "build_status": word})
}
