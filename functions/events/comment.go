package events

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"postern.dev/postern/internal/preview/forge"
)

// GitHub limits a comment to 65,536 characters.
const maxCommentBytes = 60_000

// renderComment writes a section for each preview, or nothing if all are skipped.
// All untrusted text goes through code or safeURL.
func renderComment(previews map[string]previewStatus) string {
	for _, messagesEach := range []int{maxMessages, 3, 0} {
		if text := renderSections(previews, messagesEach); len(text) <= maxCommentBytes {
			return text
		}
	}
	return "There are too many previews for one comment. Each has a commit status.\n"
}

// withHint is applied as the comment is posted, after its text is hashed, so that no comment is edited for the hint alone.
func withHint(text string, previews map[string]previewStatus) string {
	if !slices.ContainsFunc(slices.Collect(maps.Values(previews)), previewStatus.takesCommands) {
		return text
	}
	return text + "\n<sub>Comment `/postern help` to see what you can do from here.</sub>\n"
}

func renderSections(previews map[string]previewStatus, messagesEach int) string {
	var sections []string
	for _, name := range slices.Sorted(maps.Keys(previews)) {
		p := previews[name]
		if p.is("", skipped) {
			continue
		}
		icon, headline, advice := describePhase(p)
		heading := fmt.Sprintf("### %s Preview %s %s", icon, code(name), headline)
		paragraphs := []string{heading, advice, p.Reasons.list(messagesEach), describeEnvironment(p)}
		if log := p.Log.list(messagesEach); log != "" {
			paragraphs = append(paragraphs, "Its log ends:", log)
		}
		if hosts := p.Live.OtherHosts.list(messagesEach); hosts != "" {
			paragraphs = append(paragraphs, "Its other hosts:", hosts)
		}
		if warnings := p.Live.Warnings.list(messagesEach); warnings != "" {
			paragraphs = append(paragraphs, "⚠️ Worth a second look:", warnings)
		}
		if warnings := p.Warnings.list(messagesEach); warnings != "" {
			paragraphs = append(paragraphs, "The policies warn:", warnings)
		}
		paragraphs = slices.DeleteFunc(paragraphs, func(text string) bool { return text == "" })
		sections = append(sections, strings.Join(paragraphs, "\n\n")+"\n")
	}
	return strings.Join(sections, "\n")
}

func describePhase(p previewStatus) (icon, headline, advice string) {
	commit := shortCommit(p.Commit)
	switch p.Phase {
	case awaitingApproval:
		return "⏸️", "needs approval", "This pull request is from a fork. To deploy " + commit +
			", someone with write access can read it and then comment:\n\n```\n" + forge.ApprovalFor(p.Commit) + "\n```"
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
	case asleep:
		advice = "Its data is kept. A push or `/postern wake` wakes it."
		if p.Live.Pinned {
			advice = "Its data is kept. `/postern wake` wakes it."
		}
		if p.Live.Wake != "" {
			advice = "**[Wake it and open it](<" + p.Live.Wake + ">)**\n\n" + advice
		}
		return "💤", "is asleep", advice
	case ended:
		if p.Expired {
			return "💤", "has expired", "A push brings it back."
		}
		return "💤", "was torn down", "A push brings it back."
	}
	return "🧹", "was removed", ""
}

func describeEnvironment(p previewStatus) string {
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
	if p.Live.Logs != "" {
		fmt.Fprintf(&text, " · [logs and history](<%s>)", p.Live.Logs)
	}
	if p.Live.Pinned {
		text.WriteString("\n\nIt is pinned, so pushes are not deployed until someone comments `/postern unpin`.")
	}
	if len(p.Live.Overrides) > 0 {
		text.WriteString("\n\nSet for this preview: " + code(strings.Join(p.Live.Overrides, ", ")))
	}
	if p.Live.Links != "" {
		text.WriteString("\n\nLinked to " + code(p.Live.Links))
	}
	return text.String()
}

func shortCommit(commit string) string { return code(commit[:min(len(commit), 7)]) }

func (m messages) list(limit int) string {
	var items []string
	for _, line := range m.First[:min(len(m.First), limit)] {
		items = append(items, "- "+code(line))
	}
	if more := len(m.First) - len(items) + m.More; more > 0 {
		items = append(items, fmt.Sprintf("- %d more", more))
	}
	return strings.Join(items, "\n")
}
