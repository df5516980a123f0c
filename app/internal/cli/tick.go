package cli

import (
	"fmt"
	"io"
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
			caller, err := c.caller(command, "tick")
			if err != nil {
				return err
			}
			report, err := call[tick.Report](command.Context(), caller, http.MethodPost, tick.Path, functions.Request{})
			if err != nil {
				return err
			}
			if err := show(c, report, func(w io.Writer) error { return writeTick(w, report) }); err != nil {
				return err
			}
			return report.Err()
		},
	}, "cluster", "client", "environment", "forge", "policy")
}

func writeTick(w io.Writer, report tick.Report) error {
	var rows [][]string
	for _, chore := range report.Tasks {
		for _, action := range chore.Actions {
			rows = append(rows, []string{chore.Name, action.Subject, action.Action, action.Error})
		}
	}
	switch {
	case len(rows) > 0:
		return writeTable(w, []string{"CHORE", "SUBJECT", "ACTION", "ERROR"}, rows)
	case report.OK:
		_, err := fmt.Fprintln(w, "Nothing to do.")
		return err
	}
	return nil
}
