package events

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"postern.dev/postern/internal/preview/forge"
)

// GitHub takes 65,536 characters.
const maxCommentBytes = 60_000

// commentOn writes a section for each preview, or nothing if all are skipped.
// Every word that is not written here goes through code or webAddress.
func commentOn(previews map[string]pullRequest) string {
	for _, linesEach := range []int{maxLines, 3, 0} {
		if text := commentWithin(previews, linesEach); len(text) <= maxCommentBytes {
			return text
		}
	}
	return "There are too many previews for one comment. Each has a commit status.\n"
}

func commentWithin(previews map[string]pullRequest, linesEach int) string {
	var sections []string
	for _, name := range slices.Sorted(maps.Keys(previews)) {
		p := previews[name]
		if p.is("", skipped) {
			continue
		}
		icon, headline, advice := wordsFor(p)
		paragraphs := []string{fmt.Sprintf("### %s Preview %s %s", icon, code(name), headline), advice, p.Reasons.list(linesEach), facts(p)}
		if warnings := p.Warnings.list(linesEach); warnings != "" {
			paragraphs = append(paragraphs, "The policies warn:", warnings)
		}
		sections = append(sections, strings.Join(slices.DeleteFunc(paragraphs, func(text string) bool { return text == "" }), "\n\n")+"\n")
	}
	return strings.Join(sections, "\n")
}

func wordsFor(p pullRequest) (icon, headline, advice string) {
	commit := shortCommit(p.Commit)
	switch p.State {
	case awaitingApproval:
		return "⏸️", "needs approval", "This pull request is from a fork. To deploy " + commit + ", someone with write access can read it and then comment:\n\n" +
			"```\n" + forge.ApprovalFor(p.Commit) + "\n```"
	case awaitingCheck:
		return "⏸️", "is waiting", commit + " will be deployed once " + code(p.Check) + " passes."
	case checkFailed:
		return "❌", "was not deployed", code(p.Check) + " failed on " + commit + ". It will be deployed if that check passes."
	case queued:
		return "⏳", "is queued", commit + " could not be deployed yet. Postern will try again."
	case refused:
		return "❌", "was refused", "Nothing of " + commit + " was deployed:"
	case provisioning:
		return "⏳", "is deploying", ""
	case ready:
		return "✅", "is ready", ""
	case failed:
		return "❌", "has failed", ""
	case ended:
		if p.Expired {
			return "💤", "has expired", "A push brings it back."
		}
		return "💤", "was torn down", "A push brings it back."
	}
	return "🧹", "was removed", ""
}

// facts describes the environment that is there.
func facts(p pullRequest) string {
	if p.Live.ID == "" {
		return ""
	}
	var text strings.Builder
	if !p.deployed() {
		text.WriteString("An earlier commit is still deployed:\n\n")
	}
	if p.Live.URL != "" {
		fmt.Fprintf(&text, "**<%s>**\n\n", p.Live.URL)
	}
	fmt.Fprintf(&text, "Commit %s · environment %s", shortCommit(p.Live.Commit), code(p.Live.ID))
	if !p.Live.ExpiresAt.IsZero() {
		text.WriteString(p.Live.ExpiresAt.UTC().Format(" · expires 2 Jan 2006, 15:04 UTC"))
	}
	return text.String()
}

func shortCommit(commit string) string { return code(commit[:min(len(commit), 7)]) }

func (l lines) list(limit int) string {
	var items []string
	for _, line := range l.First[:min(len(l.First), limit)] {
		items = append(items, "- "+code(line))
	}
	if more := len(l.First) - len(items) + l.More; more > 0 {
		items = append(items, fmt.Sprintf("- %d more", more))
	}
	return strings.Join(items, "\n")
}
