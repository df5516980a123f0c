package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"postern.dev/postern/app/internal/scaffold"
)

func (c *cli) initCommand() *cobra.Command {
	var options scaffold.Options
	command := &cobra.Command{
		Use:   "init DIR",
		Short: "Start a Go module that is a whole Postern, with a capability, a policy and their tests",
		Long: `Start a Go module that is a whole Postern, with a capability, a policy and their tests.

The module builds against a checkout of Postern. Name it with --checkout, or add it later as
the output says. No existing file is replaced.`,
		Example: `  postern init guardrails --checkout ~/src/postern
  postern init . --module example.com/platform/guardrails`,
		Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			options.Dir = args[0]
			written, err := scaffold.Write(options)
			if err != nil {
				return err
			}
			return show(c, written, fmt.Sprintf("Wrote %s.\n\nNext, in %s:\n%s",
				strings.Join(written.Files, ", "), written.Dir, indent("  ", written.Next...)))
		},
	}
	command.Flags().StringVar(&options.ModulePath, "module", "", "the Go module's `PATH`; unless set, example.com/ and the folder's name")
	command.Flags().StringVar(&options.Checkout, "checkout", "", "the `FOLDER` that holds Postern's source")
	return command
}
