package events

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"postern.dev/postern/internal/preview/forge"
)

// The least time between edits that change only the reasons. Each such edit then waits as long again.
const detailPause = time.Minute

// posted is what the forge has been told, so that only a change costs a call.
type posted struct {
	Statuses map[string]postedStatus `json:"statuses,omitempty"` // by blueprint
	Comment  postedComment           `json:"comment,omitzero"`
	Retry    retry                   `json:"retry,omitzero"`
}

type postedStatus struct {
	Commit string `json:"commit"`
	forge.Status
}

type postedComment struct {
	ID int64 `json:"id"`
	// Text and Outline are digests: of all of it, and of all but the reasons, which keep moving during a rollout.
	Text       string    `json:"text"`
	Outline    string    `json:"outline"`
	At         time.Time `json:"at"`
	OutlinedAt time.Time `json:"outlinedAt"`
}

// report tells the forge what has changed. Whatever goes wrong here, only the telling is tried again.
func (v *visit) report(ctx context.Context) {
	if !v.reportDue() {
		return
	}
	// The two need different permissions, so one may work without the other.
	if err := errors.Join(v.postComment(ctx), v.postStatuses(ctx)); err != nil {
		v.Posted.Retry = v.Posted.Retry.later(v.options.Now(), err)
	} else {
		v.Posted.Retry = retry{}
	}
}

func (v *visit) reportDue() bool { return v.Posted.Retry.due(v.options.Now()) && v.unreported() }

func (v *visit) unreported() bool {
	_, _, stale := v.staleComment()
	return stale || len(v.staleStatuses()) > 0
}

func (v *visit) staleComment() (text string, next postedComment, stale bool) {
	now, last := v.options.Now(), v.Posted.Comment
	text = commentOn(v.Previews)
	next = postedComment{ID: last.ID, Text: digest(text), Outline: digest(outlineOf(v.Previews)), At: now, OutlinedAt: now}
	if next.Outline == last.Outline {
		next.OutlinedAt = last.OutlinedAt
	}
	rested := now.Sub(last.At) >= max(detailPause, last.At.Sub(last.OutlinedAt))
	return text, next, text != "" && next.Text != last.Text && (next.Outline != last.Outline || rested)
}

// outlineOf keeps whether there are reasons, since the first of them is news.
func outlineOf(previews map[string]pullRequest) map[string]pullRequest {
	outline := map[string]pullRequest{}
	for name, p := range previews {
		if p.is(provisioning, failed, queued) {
			p.Reasons = lines{More: min(len(p.Reasons.First), 1)}
		}
		outline[name] = p
	}
	return outline
}

func (v *visit) postComment(ctx context.Context) (err error) {
	text, next, stale := v.staleComment()
	if !stale {
		return nil
	}
	next.ID, err = v.repo.forge.Keep(ctx, v.Pull, forge.Notice{
		ID: next.ID, Marker: fmt.Sprintf("<!-- postern:%s -->", v.options.Module), Text: text, EditOnly: v.Pull.Closed || !v.repo.considers(v.Pull),
	})
	if err != nil {
		v.note("comment", err)
		return err
	}
	v.note("commented", nil)
	v.Posted.Comment = next
	return nil
}

func (v *visit) staleStatuses() map[string]postedStatus {
	stale := map[string]postedStatus{}
	for name, p := range v.Previews {
		last, next := v.Posted.Statuses[name], postedStatus{Commit: p.Commit, Status: statusOf(p)}
		next.Name = string(v.options.Module) + "/" + name
		// A preview that has gone leaves its verdict standing, and withdraws only a promise of one.
		unfinished := last.Commit == p.Commit && (last.State == forge.Waiting || last.State == forge.Running)
		if next != last && (next.State != forge.Withdrawn || unfinished) {
			stale[name] = next
		}
	}
	return stale
}

func (v *visit) postStatuses(ctx context.Context) (failures error) {
	statuses := map[string]postedStatus{}
	maps.Copy(statuses, v.Posted.Statuses)
	for name, status := range v.staleStatuses() {
		pull := v.Pull
		pull.Commit = status.Commit
		if err := v.repo.forge.SetStatus(ctx, pull, status.Status); err != nil {
			v.note("set the status of "+name, err)
			failures = errors.Join(failures, err)
			continue
		}
		statuses[name] = status
	}
	v.Posted.Statuses = statuses
	return failures
}

// statusOf holds none of a pull request's own text, and no reason that could change while the state does not.
func statusOf(p pullRequest) forge.Status {
	switch p.State {
	case awaitingApproval:
		return forge.Status{State: forge.Waiting, Description: "Waiting for a maintainer to approve this commit"}
	case awaitingCheck:
		return forge.Status{State: forge.Waiting, Description: "Waiting for " + p.Check}
	case checkFailed:
		return forge.Status{State: forge.Failed, Description: "Not deployed, since " + p.Check + " failed"}
	case queued, provisioning:
		return forge.Status{State: forge.Running, Description: "Deploying the preview"}
	case refused:
		return forge.Status{State: forge.Failed, Description: "The manifests were refused; the comment says why"}
	case failed:
		return forge.Status{State: forge.Failed, Description: "The preview failed; the comment says why"}
	case ready:
		return forge.Status{State: forge.Passed, Description: "The preview is ready", URL: p.Live.URL}
	}
	return forge.Status{State: forge.Withdrawn, Description: "The preview was removed"}
}
