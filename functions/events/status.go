package events

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/policies"
)

// A phase is where one blueprint's preview of a pull request stands.
type phase string

const (
	skipped          phase = "skipped" // the filters leave it out, and nothing is posted
	awaitingApproval phase = "awaiting-approval"
	awaitingCheck    phase = "awaiting-check"
	checkFailed      phase = "check-failed"
	queued           phase = "queued"  // it should be provisioned, and has not been yet
	refused          phase = "refused" // this commit cannot be deployed
	provisioning     phase = "provisioning"
	ready            phase = "ready"
	failed           phase = "failed"
	asleep           phase = "asleep"
	ended            phase = "ended"   // it expired or was torn down by hand, and stays so until a push
	removed          phase = "removed" // the pull request closed, or no longer passes the filters
)

const maxMessages = 15

// A previewStatus is what is stored about one blueprint's preview. The comment and the commit status are made from it alone.
type previewStatus struct {
	Commit string `json:"commit"`
	Phase  phase  `json:"state"`
	// Owned means that Postern may have provisioned an environment for this preview, and so must remove it.
	Owned bool `json:"owned,omitempty"`
	// Check names the check that the commit waits for.
	Check string `json:"check,omitempty"`
	// DeniedBy is the revision of the policies, if they refused the commit.
	DeniedBy string `json:"deniedBy,omitempty"`
	// Reasons and Warnings hold untrusted text.
	Reasons  messages `json:"reasons,omitzero"`
	Warnings messages `json:"warnings,omitzero"`
	// Log is the end of a failing container's, and as untrusted.
	Log messages `json:"log,omitzero"`
	// Live is the environment that exists. It runs an earlier commit until Commit is deployed.
	Live    liveEnvironment `json:"live,omitzero"`
	Expired bool            `json:"expired,omitempty"`
}

type liveEnvironment struct {
	ID        string    `json:"id"`
	Commit    string    `json:"commit"`
	URL       string    `json:"url,omitempty"`
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
	Links     string    `json:"links,omitempty"`
	// Wake is the link that wakes it, while it is asleep.
	Wake string `json:"wake,omitempty"`
	// Logs is the address of the console's page.
	Logs   string `json:"logs,omitempty"`
	Pinned bool   `json:"pinned,omitempty"`
	// Overrides has only the variables' names, since a caller of the API may not want their values on the forge.
	Overrides []string `json:"overrides,omitempty"`
	// OtherHosts and Warnings hold untrusted text.
	OtherHosts messages `json:"otherHosts,omitzero"`
	Warnings   messages `json:"warnings,omitzero"`
}

// messages keeps the first few of a list, each cut to fit a record and a comment, and counts the rest.
type messages struct {
	First []string `json:"first"`
	More  int      `json:"more,omitempty"`
}

func messagesOf(texts ...string) (kept messages) {
	for _, text := range texts {
		switch line := oneLine(text); {
		case line == "":
		case len(kept.First) < maxMessages:
			kept.First = append(kept.First, line)
		default:
			kept.More++
		}
	}
	return kept
}

func findingMessages(findings []preview.Finding) messages {
	texts := make([]string, len(findings))
	for i, finding := range findings {
		texts[i] = finding.String()
	}
	return messagesOf(texts...)
}

func (p previewStatus) is(phases ...phase) bool { return slices.Contains(phases, p.Phase) }

func (p previewStatus) deployed() bool { return p.is(provisioning, ready, failed, asleep) }

// deniedByOldPolicies loads the policies only if there is a denial to compare them with.
func (p previewStatus) deniedByOldPolicies(ctx context.Context, currentRevision func(context.Context) (string, error)) bool {
	if p.DeniedBy == "" {
		return false
	}
	revision, err := currentRevision(ctx)
	return err == nil && revision != p.DeniedBy
}

// withPhase moves to a phase, and drops whatever explained the one before.
func (p previewStatus) withPhase(next phase, reasons ...string) previewStatus {
	p.Phase = next
	p.Reasons = messagesOf(reasons...)
	p.Check, p.DeniedBy = "", ""
	return p
}

// withEnvironment brings the status up to date with the environment, whoever changed that.
func (p previewStatus) withEnvironment(e preview.Environment) previewStatus {
	if e.Status == preview.Deleting || e.Status == preview.TornDown {
		if p.deployed() {
			return previewStatus{Commit: p.Commit, Phase: ended, Owned: p.Owned, Expired: e.Expired}
		}
		p.Live = liveEnvironment{}
		return p
	}

	p.Live = liveEnvironment{ID: e.ID, Commit: e.Vars["sha"], ExpiresAt: ptr.Deref(e.ExpiresAt, time.Time{})}
	p.Live.URL = safeURL(ptr.Deref(e.URL, ""))
	p.Live.Links = e.LinkSummary()
	p.Live.Pinned, p.Live.Overrides = e.Pin != "", slices.Sorted(maps.Keys(e.Overrides))
	p.Live.OtherHosts, p.Live.Warnings = messagesOf(e.OtherHosts()...), messagesOf(e.Warnings...)
	switch {
	case p.Live.Pinned, p.Live.Commit != "" && strings.HasPrefix(p.Commit, p.Live.Commit): // provision accepts an abbreviated commit
		p = p.withPhase(phase(e.Status), reasonsOf(e)...) // provisioning, ready, failed and asleep are phases too
		p.Owned = true
	case p.deployed(): // another commit has replaced this one, perhaps from a process that was frozen and woke late
		p = p.withPhase(queued)
	}
	return p
}

// reasonsOf names each failing object, or else gives the environment's own reason.
func reasonsOf(e preview.Environment) (reasons []string) {
	for _, object := range slices.Concat(e.Shared, e.Objects) {
		if object.Status == preview.Failed {
			reasons = append(reasons, object.String()+": "+object.Reason)
		}
	}
	if len(reasons) == 0 && e.Status != preview.Ready {
		return []string{e.Reason}
	}
	return reasons
}

// withProvisionError records why provisioning failed. An internal error is one that the pull request's author can do nothing about.
func (p previewStatus) withProvisionError(err error, policyRevision string) (next previewStatus, internal bool) {
	switch fault.KindOf(err) {
	case fault.Denied, fault.Invalid, fault.TooLarge:
		var findings []preview.Finding
		if !fault.DetailsOf(err).Decode("findings", &findings) {
			return p.withPhase(refused, strings.Split(err.Error(), "\n")...), false
		}
		p = p.withPhase(refused)
		p.DeniedBy = policyRevision
		p.Reasons = findingMessages(slices.DeleteFunc(findings, func(f preview.Finding) bool { return f.Action != policies.Deny }))
		return p, false
	case fault.Conflict, fault.NotFound, fault.Overloaded: // such as a blueprint at maxEnvironments, which may have room later
		summary, _, _ := strings.Cut(err.Error(), "\n")
		return p.withPhase(queued, summary), false
	}
	return p.withPhase(queued), true // the cause may name internal addresses, so it is for the log alone
}
