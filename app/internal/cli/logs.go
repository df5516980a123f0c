package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"postern.dev/postern/functions"
	"postern.dev/postern/functions/status"
	"postern.dev/postern/internal/fault/retry"
	"postern.dev/postern/internal/kube/logs"
)

const (
	// pollInterval paces a follower whose gateway does not hold its calls, as on Lambda.
	pollInterval = 2 * time.Second
	// linesOnFailure is how much of each failing container's log a failed wait prints.
	linesOnFailure = 20
)

func (c *cli) logsCommand() *cobra.Command {
	var query logs.Query
	var follow bool
	command := &cobra.Command{
		Use:   "logs ID [OBJECT]",
		Short: "Show an environment's logs and Events",
		Long: `Show an environment's logs and Events, with the values of its Secrets masked.

OBJECT is KIND/NAME or NAME. Without one it shows the containers that are failing, or all of them if none is.
For a container that has crashed, it shows the run that crashed.` + aboutID,
		Example: `  postern logs shop-12-5f3a9c
  postern logs shop-12-5f3a9c deployment/web --follow
  postern logs shop-12-5f3a9c job/migrate --container flyway --previous`,
		Args: cobra.RangeArgs(1, 2),
		RunE: func(command *cobra.Command, args []string) error {
			caller, err := c.caller(command, "status")
			if err != nil {
				return err
			}
			query.Object = strings.Join(args[1:], "")
			found, err := readLogs(command.Context(), caller, args[0], query)
			if err != nil {
				return err
			}
			if err := show(c, found, cmp.Or(logsText(found), noLogsText(query))); err != nil || !follow {
				return err
			}
			query.Cursor = found.Cursor
			return c.followLogs(command.Context(), caller, args[0], query)
		},
	}
	flags := command.Flags()
	flags.StringVarP(&query.Container, "container", "c", "", "show only the containers of this `NAME`")
	flags.BoolVarP(&query.Previous, "previous", "p", false, "show the run before the present one")
	flags.BoolVarP(&follow, "follow", "f", false, "go on printing what is new, until interrupted")
	flags.IntVar(&query.Tail, "tail", logs.DefaultTail, "show the last `N` lines of each container")
	command.MarkFlagsMutuallyExclusive("previous", "follow")
	return settings(command, "cluster", "client")
}

func readLogs(ctx context.Context, caller functions.Caller, id string, query logs.Query) (logs.Logs, error) {
	request := byID(id)
	request.Query = url.Values{
		"object": {query.Object}, "container": {query.Container}, "cursor": {query.Cursor},
		"previous": {strconv.FormatBool(query.Previous)}, "tail": {strconv.Itoa(query.Tail)},
	}
	return call[logs.Logs](ctx, caller, http.MethodGet, status.LogsPath, request)
}

// followLogs outlasts a gateway's restart, and loses no line to it, since the cursor is kept here.
func (c *cli) followLogs(ctx context.Context, caller functions.Caller, id string, query logs.Query) error {
	for lastAnswer := time.Now(); ctx.Err() == nil; {
		asked := time.Now()
		found, err := readLogs(ctx, caller, id, query)
		switch {
		case err == nil:
			query.Cursor, lastAnswer = cmp.Or(found.Cursor, query.Cursor), time.Now()
		case ctx.Err() == nil && (!isTransient(err) || time.Since(lastAnswer) > longestOutage):
			return err
		}

		interval := pollInterval
		if !found.IsEmpty() {
			interval = firstPause
			if err := show(c, found, newLinesText(found)); err != nil {
				return err
			}
		}
		_ = retry.Pause(ctx, interval-time.Since(asked)) // an interrupt ends the loop
	}
	return nil
}

// noteFailingLogs prints the last lines of what is failing. The failure has been reported, so an error here is only a note.
func (c *cli) noteFailingLogs(ctx context.Context, caller functions.Caller, id string) {
	found, err := readLogs(ctx, caller, id, logs.Query{Tail: linesOnFailure})
	if err != nil {
		c.note("postern: no logs to show: %v", err)
		return
	}
	for _, container := range found.Containers {
		if container.Failing && len(container.Lines) > 0 {
			c.note("\n%s", strings.TrimSuffix(containerText(container), "\n"))
		}
	}
}

func noLogsText(query logs.Query) string {
	if query.Object != "" {
		return "It has no Events, and no pod of its own has started. For logs, name a workload or a pod.\n"
	}
	return "No container has started, and there are no Events.\n"
}

func logsText(found logs.Logs) string {
	var texts []string
	for _, container := range found.Containers {
		texts = append(texts, containerText(container))
	}
	if found.Omitted > 0 {
		texts = append(texts, fmt.Sprintf("%d more containers are not shown; name an object to see them.\n", found.Omitted))
	}
	var rows [][]string
	for _, event := range found.Events {
		rows = append(rows, []string{event.Time.Format(time.RFC3339), event.Type, event.Object, event.Reason, event.Message})
	}
	return paragraphs(append(texts, table(rows, "EVENT", "TYPE", "OBJECT", "REASON", "MESSAGE"))...)
}

func containerText(container logs.Container) string {
	var text strings.Builder
	run := ""
	if container.Previous {
		run = ", previous run"
	}
	fmt.Fprintf(&text, "==> %s%s: %s\n", container, run, container.State)
	for _, line := range container.Lines {
		fmt.Fprintln(&text, line.Text)
	}
	if container.Error != "" {
		fmt.Fprintf(&text, "(its log could not be read: %s)\n", container.Error)
	}
	return text.String()
}

// newLinesText names the source on each line, since those of several containers alternate.
func newLinesText(found logs.Logs) string {
	var text strings.Builder
	for _, container := range found.Containers {
		for _, line := range container.Lines {
			fmt.Fprintf(&text, "[%s] %s\n", container, line.Text)
		}
	}
	for _, event := range found.Events {
		fmt.Fprintf(&text, "[%s] %s %s: %s\n", event.Object, event.Type, event.Reason, event.Message)
	}
	return text.String()
}
