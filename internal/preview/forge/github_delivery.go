package forge

import (
	"crypto/hmac"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"postern.dev/postern/internal/fault"
)

// verifySignature never falls back to the SHA-1 header.
func (*gitHub) verifySignature(header http.Header, body []byte, secret string, _ time.Time) bool {
	wanted := "sha256=" + hex.EncodeToString(sign([]byte(secret), body))
	return hmac.Equal([]byte(header.Get("X-Hub-Signature-256")), []byte(wanted))
}

type gitHubPayload struct {
	Action     string
	Repository struct {
		FullName string `json:"full_name"`
	}

	// pull_request
	Number int
	// issue_comment
	Issue struct {
		Number      int
		PullRequest *struct{} `json:"pull_request"`
	}
	Comment struct{ Body string }
	// check_run
	CheckRun struct {
		Name    string
		HeadSHA string `json:"head_sha"`
	} `json:"check_run"`
	// status
	SHA, Context string
}

func (*gitHub) parseDelivery(header http.Header, body []byte) (Delivery, error) {
	event := header.Get("X-GitHub-Event")
	if !slices.Contains([]string{"pull_request", "issue_comment", "check_run", "status"}, event) {
		return ignored("event", event), nil
	}
	if strings.HasPrefix(header.Get("Content-Type"), "application/x-www-form-urlencoded") {
		form, err := url.ParseQuery(string(body))
		if err != nil || !form.Has("payload") {
			return Delivery{}, fault.Invalid.Errorf("the delivery is a form with no payload field")
		}
		body = []byte(form.Get("payload"))
	}
	var payload gitHubPayload
	if err := json.Unmarshal(body, &payload); err != nil {
		return Delivery{}, fault.Invalid.Errorf("the delivery's body: %w", err)
	}
	return payload.delivery(event), nil
}

func (p gitHubPayload) delivery(event string) Delivery {
	repo := p.Repository.FullName
	switch event {
	case "status":
		return Delivery{Repo: repo, Commit: p.SHA, Checks: []string{p.Context}}
	case "check_run": // by commit, since its list of pull requests is empty for a fork
		return Delivery{Repo: repo, Commit: p.CheckRun.HeadSHA, Checks: []string{p.CheckRun.Name}}
	case "issue_comment":
		if _, isCommand := commandText(p.Comment.Body); !isCommand || p.Issue.PullRequest == nil {
			return notACommand()
		}
		return Delivery{Repo: repo, Number: p.Issue.Number}
	}
	switch p.Action {
	case "opened", "reopened", "synchronize", "closed", "labeled", "unlabeled", "ready_for_review", "converted_to_draft", "edited":
		return Delivery{Repo: repo, Number: p.Number}
	}
	return ignored("action", p.Action)
}
