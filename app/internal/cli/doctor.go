package cli

import (
	"cmp"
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
			report, err := callAndShow(c, command, route{"doctor", http.MethodGet, doctor.Path}, functions.Request{}, doctorText)
			return cmp.Or(err, failedIf(!report.OK))
		},
	}, "cluster", "client", "functions", "policy")
}

func doctorText(report doctor.Report) string {
	var rows [][]string
	for _, check := range report.Checks {
		result := "FAILED"
		if check.OK {
			result = "ok"
		}
		rows = append(rows, []string{result, check.Name, check.Detail})
	}
	return table(rows, "RESULT", "CHECK", "DETAIL")
}
