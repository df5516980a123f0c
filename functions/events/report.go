package events

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"postern.dev/postern/internal/naming"
	"postern.dev/postern/internal/preview/forge"
)

// minEditInterval is the least time between two edits of the comment that change only the reasons. It doubles with each such edit.
const minEditInterval = time.Minute

// posted is what the forge has been told, so that only a change costs a call.
type posted struct {
	Statuses map[string]postedStatus `json:"statuses,omitempty"` // by blueprint
	Comment  postedComment           `json:"comment,omitzero"`
	Retry    backoff                 `json:"retry,omitzero"`
	Held     heldStatuses            `json:"held,omitzero"`
}

// heldStatuses spaces out the attempts at statuses that the forge is not ready for, or forbids, without delaying the comment.
type heldStatuses struct {
	Hash  string  `json:"hash"`
	Retry backoff `json:"retry"`
}

// A postedStatus embeds the status, since it is stored as one flat object.
type postedStatus struct {
	Commit string `json:"commit"`
	forge.Status
}

type postedComment struct {
	ID       int64  `json:"id"`
	TextHash string `json:"text"`
	// SummaryHash leaves out the reasons, which keep changing during a rollout.
	SummaryHash      string    `json:"outline"`
	EditedAt         time.Time `json:"at"`
	SummaryChangedAt time.Time `json:"outlinedAt"`
}

// report updates the comment and the commit statuses. A failure here is retried on its own, and never affects an environment.
func (r *reconciler) report(ctx context.Context) {
	if !r.reportDue() {
		return
	}
	// The two need different permissions, so one may work without the other.
	if err := errors.Join(r.postComment(ctx), r.postStatuses(ctx)); err != nil {
		r.record.Posted.Retry = r.record.Posted.Retry.next(r.options.Now(), err)
	} else {
		r.record.Posted.Retry = backoff{}
	}
}

func (r *reconciler) reportDue() bool {
	return r.record.Posted.Retry.due(r.options.Now()) && r.unreported()
}

func (r *reconciler) unreported() bool {
	if r.options.ReadOnly {
		return false
	}
	_, _, due := r.record.nextComment(r.options.Now())
	return due || len(r.dueStatuses()) > 0
}

func (r *reconciler) dueStatuses() map[string]postedStatus {
	changed, held := r.record.changedStatuses(r.options.Module), r.record.Posted.Held
	if held.Hash == hash(changed) && !held.Retry.due(r.options.Now()) {
		return nil
	}
	return changed
}

// nextComment renders the comment, and says whether it is time to post it.
func (r pullRecord) nextComment(now time.Time) (text string, next postedComment, due bool) {
	last := r.Posted.Comment
	text = renderComment(r.Previews)
	next = postedComment{ID: last.ID, TextHash: hash(text), SummaryHash: summaryHash(r.Previews), EditedAt: now, SummaryChangedAt: now}
	due = text != "" && next.TextHash != last.TextHash
	if next.SummaryHash == last.SummaryHash {
		next.SummaryChangedAt = last.SummaryChangedAt
		due = due && now.Sub(last.EditedAt) >= max(minEditInterval, last.EditedAt.Sub(last.SummaryChangedAt))
	}
	return text, next, due
}

// summaryHash ignores what the reasons say, but not whether there are any: the first should be posted at once.
func summaryHash(previews map[string]previewStatus) string {
	summary := map[string]previewStatus{}
	for name, p := range previews {
		if p.is(provisioning, failed, queued) {
			p.Reasons = messages{More: min(len(p.Reasons.First), 1)}
		}
		summary[name] = p
	}
	return hash(summary)
}

func (r *reconciler) postComment(ctx context.Context) (err error) {
	text, next, due := r.record.nextComment(r.options.Now())
	if !due {
		return nil
	}
	next.ID, err = r.repo.forge.PutComment(ctx, r.record.Pull, forge.StickyComment{
		ID: next.ID, Marker: fmt.Sprintf("<!-- postern:%s -->", r.options.Module),
		Text: withHint(text, r.record.Previews), EditOnly: !r.repo.mayDeploy(r.record.Pull),
	})
	if err != nil {
		r.addAction("comment", err)
		return err
	}
	r.addAction("commented", nil)
	r.record.Posted.Comment = next
	return nil
}

// changedStatuses gives, by blueprint, the commit statuses that differ from those posted.
func (r pullRecord) changedStatuses(module naming.Module) map[string]postedStatus {
	changed := map[string]postedStatus{}
	for name, p := range r.Previews {
		if p.is(asleep) {
			continue // sleep says nothing about the commit, so its status stays as it was
		}
		next := postedStatus{Commit: p.Commit, Status: commitStatusOf(p)}
		next.Name = string(module) + "/" + name

		// When a preview goes, a passed or failed status stays as it is. Only a pending one is withdrawn.
		last := r.Posted.Statuses[name]
		pending := last.Commit == p.Commit && (last.State == forge.Waiting || last.State == forge.Running)
		if next != last && (next.State != forge.Withdrawn || pending) {
			changed[name] = next
		}
	}
	return changed
}

func (r *reconciler) postStatuses(ctx context.Context) (failures error) {
	due := r.dueStatuses()
	if len(due) == 0 {
		return nil
	}
	statuses, held := map[string]postedStatus{}, map[string]postedStatus{}
	maps.Copy(statuses, r.record.Posted.Statuses)
	for name, status := range due {
		pull := r.record.Pull
		pull.Commit = status.Commit
		switch err := r.repo.forge.SetStatus(ctx, pull, status.Status); {
		case err == nil:
			statuses[name] = status
		case errors.Is(err, forge.ErrNoPipeline):
			held[name] = status
		case forge.IsForbidden(err):
			r.addAction("set the status of "+name, err)
			held[name] = status
		default:
			r.addAction("set the status of "+name, err)
			failures = errors.Join(failures, err)
		}
	}
	r.record.Posted.Statuses = statuses
	r.record.Posted.Held = r.record.Posted.Held.next(held, r.options.Now())
	return failures
}

// next waits longer for as long as the same statuses are held.
func (h heldStatuses) next(statuses map[string]postedStatus, now time.Time) heldStatuses {
	if len(statuses) == 0 {
		return heldStatuses{}
	}
	if h.Hash != hash(statuses) {
		h = heldStatuses{Hash: hash(statuses)}
	}
	h.Retry = h.Retry.next(now, nil)
	return h
}

// commitStatusOf uses no untrusted text, and no reason that could change while the phase stays the same.
func commitStatusOf(p previewStatus) forge.Status {
	if p.deployed() && p.Live.Pinned && !strings.HasPrefix(p.Commit, p.Live.Commit) {
		return forge.Status{State: forge.Waiting, Description: "Not deployed, since the preview is pinned to another commit"}
	}
	switch p.Phase {
	case awaitingApproval:
		return forge.Status{State: forge.Waiting, Description: "Waiting for a maintainer to approve this commit"}
	case awaitingCheck:
		return forge.Status{State: forge.Waiting, Description: "Waiting for " + p.Check}
	case checkFailed:
		return forge.Status{State: forge.Failed, Description: "Not deployed, since " + p.Check + " failed"}
	case queued, provisioning:
		return forge.Status{State: forge.Running, Description: "Deploying the preview"}
	case refused:
		return forge.Status{State: forge.Failed, Description: "The manifests were refused; the comment says why", URL: p.Live.Logs}
	case failed:
		return forge.Status{State: forge.Failed, Description: "The preview failed; the comment says why", URL: p.Live.Logs}
	case ready:
		return forge.Status{State: forge.Passed, Description: "The preview is ready", URL: p.Live.URL}
	}
	return forge.Status{State: forge.Withdrawn, Description: "The preview was removed"}
}
