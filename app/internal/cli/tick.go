package cli

import (
	"cmp"
	"net/http"

	"github.com/spf13/cobra"

	"postern.dev/postern/functions"
	"postern.dev/postern/functions/tick"
)

func (c *cli) tickCommand() *cobra.Command {
	return settings(&cobra.Command{
		Use:   "tick",
		Short: "Resume unfinished work, expire environments and fire schedules",
		Long: `Resume unfinished work, expire environments and fire schedules, once.

'postern serve' does this on a timer. With only the CLI, run it from a schedule.`,
		Example: `  postern tick
  postern tick --gateway https://postern.example.com -o json`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			report, err := callAndShow(c, command, route{"tick", http.MethodPost, tick.Path}, functions.Request{}, tickText)
			return cmp.Or(err, report.Err())
		},
	}, "cluster", "client", "environment", "forge", "policy")
}

func tickText(report tick.Report) string {
	var rows [][]string
	for _, task := range report.Tasks {
		for _, action := range task.Actions {
			rows = append(rows, []string{task.Name, action.Subject, action.Action, action.Error})
		}
	}
	if len(rows) == 0 && report.OK {
		return "Nothing to do.\n"
	}
	return table(rows, "CHORE", "SUBJECT", "ACTION", "ERROR")
}
