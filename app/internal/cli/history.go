package cli

import (
	"cmp"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"postern.dev/postern/functions/status"
	"postern.dev/postern/internal/preview"
)

func (c *cli) historyCommand() *cobra.Command {
	return settings(&cobra.Command{
		Use:     "history ID",
		Short:   "List who did what to an environment, and what came of it",
		Long:    "List who did what to an environment, and what came of it: the last 50 entries." + aboutID,
		Example: `  postern history shop-12-5f3a9c`,
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			_, err := callAndShow(c, command, route{"status", http.MethodGet, status.HistoryPath}, byID(args[0]), historyText)
			return err
		},
	}, "cluster", "client")
}

func historyText(history preview.History) string {
	var rows [][]string
	for _, entry := range history.Entries {
		rows = append(rows, []string{
			entry.At.Format(time.RFC3339), entry.By, string(entry.Action) + " " + entry.Detail, entry.Commit[:min(len(entry.Commit), 7)],
			string(entry.Outcome), entry.TimeToReady(), entry.Reason,
		})
	}
	return cmp.Or(table(rows, "WHEN", "WHO", "WHAT", "COMMIT", "OUTCOME", "READY IN", "REASON"), "Nothing has been recorded yet.\n")
}
