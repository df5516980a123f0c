package events

import (
	"slices"
	"strings"
	"time"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/policies"
)

// A state is where one blueprint's preview of a pull request stands.
type state string

const (
	skipped          state = "skipped" // the filters leave it out, and nothing is said
	awaitingApproval state = "awaiting-approval"
	awaitingCheck    state = "awaiting-check"
	checkFailed      state = "check-failed"
	queued           state = "queued"  // wanted, and not yet recorded as an environment
	refused          state = "refused" // this commit cannot be deployed
	provisioning     state = "provisioning"
	ready            state = "ready"
	failed           state = "failed"
	ended            state = "ended"   // it expired or was torn down by hand, and stays so until a push
	removed          state = "removed" // the pull request closed, or left the filters
)

const maxLines = 15

// A pullRequest is what a wish remembers of one blueprint, and all that its feedback is made from.
type pullRequest struct {
	Commit string `json:"commit"`
	State  state  `json:"state"`
	// Owned means that an environment may exist because of the wish, which must then remove it.
	Owned bool `json:"owned,omitempty"`
	// Check is the one that it waits for.
	Check string `json:"check,omitempty"`
	// DeniedBy is the revision of the policies, if it was they that refused it.
	DeniedBy string `json:"deniedBy,omitempty"`
	// Reasons and Warnings are others' text.
	Reasons  lines `json:"reasons,omitzero"`
	Warnings lines `json:"warnings,omitzero"`
	// Live is the environment, which until Commit is deployed runs an earlier one.
	Live    live `json:"live,omitzero"`
	Expired bool `json:"expired,omitempty"`
}

type live struct {
	ID        string    `json:"id"`
	Commit    string    `json:"commit"`
	URL       string    `json:"url,omitempty"`
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
}

// lines are the first of some messages, each cut to fit a record and a comment.
type lines struct {
	First []string `json:"first"`
	More  int      `json:"more,omitempty"`
}

func linesOf(messages ...string) lines {
	var l lines
	for _, message := range messages {
		switch message = oneLine(message); {
		case message == "":
		case len(l.First) < maxLines:
			l.First = append(l.First, message)
		default:
			l.More++
		}
	}
	return l
}

func findingLines(findings []preview.Finding) lines {
	messages := make([]string, len(findings))
	for i, finding := range findings {
		messages[i] = finding.String()
	}
	return linesOf(messages...)
}

func (p pullRequest) is(states ...state) bool { return slices.Contains(states, p.State) }

func (p pullRequest) deployed() bool { return p.is(provisioning, ready, failed) }

// become forgets what explained the state before.
func (p pullRequest) become(next state, reasons ...string) pullRequest {
	p.State, p.Reasons, p.Check, p.DeniedBy = next, linesOf(reasons...), "", ""
	return p
}

// seeing brings a preview up to date with its environment, whoever changed that.
func (p pullRequest) seeing(e preview.Environment) pullRequest {
	if !isLive(e) {
		p.Live = live{}
		if p.deployed() {
			p, p.Expired, p.Warnings = p.become(ended), e.Expired, lines{}
		}
		return p
	}
	p.Live = live{ID: e.ID, Commit: e.Vars["sha"]}
	if e.URL != nil {
		p.Live.URL = webAddress(*e.URL)
	}
	if e.ExpiresAt != nil {
		p.Live.ExpiresAt = *e.ExpiresAt
	}
	switch {
	case p.Live.Commit != "" && strings.HasPrefix(p.Commit, p.Live.Commit): // provision takes an abbreviation
		p, p.Owned = p.become(stateOf(e)), true
		p.Reasons = reasonsOf(e)
	case p.deployed(): // another commit has taken its place, perhaps from a process that woke late
		p = p.become(queued)
	}
	return p
}

func isLive(e preview.Environment) bool {
	return e.Status != preview.Deleting && e.Status != preview.TornDown
}

func stateOf(e preview.Environment) state {
	switch e.Status {
	case preview.Ready:
		return ready
	case preview.Failed:
		return failed
	}
	return provisioning
}

// reasonsOf names each failing object, or else gives the environment's own reason.
func reasonsOf(e preview.Environment) lines {
	var failures []string
	for _, object := range slices.Concat(e.Shared, e.Objects) {
		if object.Status == preview.Failed {
			failures = append(failures, object.String()+": "+object.Reason)
		}
	}
	if len(failures) == 0 && e.Status != preview.Ready {
		return linesOf(e.Reason)
	}
	return linesOf(failures...)
}

// turnedDown says what a failure to provision means, and whether it is Postern's own trouble.
func (p pullRequest) turnedDown(err error, policyRevision string) (next pullRequest, trouble bool) {
	switch fault.KindOf(err) {
	case fault.Denied, fault.Invalid, fault.TooLarge:
		var findings []preview.Finding
		if !fault.DetailsOf(err).Decode("findings", &findings) {
			return p.become(refused, strings.Split(err.Error(), "\n")...), false
		}
		p = p.become(refused)
		p.DeniedBy = policyRevision
		p.Reasons = findingLines(slices.DeleteFunc(findings, func(f preview.Finding) bool { return f.Action != policies.Deny }))
		return p, false
	case fault.Conflict, fault.NotFound, fault.Overloaded: // such as a full blueprint, which may pass
		summary, _, _ := strings.Cut(err.Error(), "\n")
		return p.become(queued, summary), false
	}
	return p.become(queued), true // the cause may name inner addresses, so it is for the log alone
}
