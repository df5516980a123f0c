package cli

import (
	"io"
	"net/http"

	"github.com/spf13/cobra"

	"postern.dev/postern/functions"
	"postern.dev/postern/functions/doctor"
)

func (c *cli) doctorCommand() *cobra.Command {
	return settings(&cobra.Command{
		Use:   "doctor",
		Short: "Test the apiserver, each permission needed, Redis and the policies",
		Long: `Test the apiserver, each permission needed, Redis and the policies. Nothing is changed.

With --gateway, the gateway tests its own connections and permissions.`,
		Example: `  postern doctor
  postern doctor --gateway https://postern.example.com`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			caller, err := c.caller(command, "doctor")
			if err != nil {
				return err
			}
			report, err := call[doctor.Report](command.Context(), caller, http.MethodGet, doctor.Path, functions.Request{})
			if err != nil {
				return err
			}
			if err := show(c, report, func(w io.Writer) error { return writeDoctor(w, report) }); err != nil || report.OK {
				return err
			}
			return errFailed
		},
	}, "cluster", "client", "functions", "policy")
}

func writeDoctor(w io.Writer, report doctor.Report) error {
	var rows [][]string
	for _, check := range report.Checks {
		result := "FAILED"
		if check.OK {
			result = "ok"
		}
		rows = append(rows, []string{result, check.Name, check.Detail})
	}
	return writeTable(w, []string{"RESULT", "CHECK", "DETAIL"}, rows)
}
