package events

import (
	"context"
	"net/url"
	"strings"

	"postern.dev/postern/internal/kube/logs"
)

// withLogs links a failed preview to its logs, and quotes their last lines if the blueprint asks.
// The lines are read once for each failure, or a crash loop would keep the comment changing.
func (r *reconciler) withLogs(ctx context.Context, b namedBlueprint, p previewStatus) previewStatus {
	if r.options.ConsoleURL != "" && p.Live.ID != "" {
		p.Live.Logs = safeURL(strings.TrimRight(r.options.ConsoleURL, "/") + "/console/environments/" + url.PathEscape(p.Live.ID) + "/logs")
	}
	count := b.PullRequests.LogLines
	if !p.is(failed) || count == 0 {
		p.Log = messages{}
		return p
	}
	if len(p.Log.First) > 0 {
		return p
	}

	found, err := r.options.Environments.Logs(ctx, p.Live.ID, logs.Query{Tail: count})
	if err != nil {
		r.addAction("read the logs of "+b.Name, err)
	}
	for _, container := range found.Containers {
		if container.Failing && len(container.Lines) > 0 {
			var texts []string
			for _, line := range container.Lines {
				texts = append(texts, line.Text)
			}
			p.Log = messagesOf(texts...)
			break
		}
	}
	return p
}
