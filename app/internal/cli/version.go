package cli

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"
)

type versionReport struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func (c *cli) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  postern version -o json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			report := versionReport{Version: c.Version, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
			return show(c, report, fmt.Sprintf("postern %s (%s, %s)\n", report.Version, report.Go, report.Platform))
		},
	}
}
