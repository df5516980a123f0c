package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"postern.dev/postern/app/internal/scaffold"
)

func (c *cli) initCommand() *cobra.Command {
	var options scaffold.Options
	var update bool
	command := &cobra.Command{
		Use:   "init DIR",
		Short: "Start a Go module that is a whole Postern, with a capability, a policy and their tests",
		Long: `Start a Go module that is a whole Postern, with a capability, a policy and their tests.

The module gets a copy of Postern's source in third_party/postern, from --git or --checkout, so
it builds wherever there is Go. No existing file is replaced, except that copy with --update.`,
		Example: `  postern init guardrails --git https://git.example.com/platform/postern.git --ref v1.2.0
  postern init . --module example.com/platform/guardrails --checkout ~/src/postern
  postern init . --update --git https://git.example.com/platform/postern.git --ref v1.3.0`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			options.Dir = args[0]
			write := scaffold.Write
			if update {
				write = scaffold.Update
			}
			c.progress.show("writing %s", options.Dir)
			written, err := write(command.Context(), options)
			if err != nil {
				return err
			}
			return show(c, written, fmt.Sprintf("Wrote %s.\n\nNext, in %s:\n%s",
				strings.Join(written.Files, ", "), written.Dir, indent("  ", written.Next...)))
		},
	}
	command.Flags().StringVar(&options.ModulePath, "module", "", "the Go module's `PATH`; unless set, example.com/ and the folder's name")
	command.Flags().StringVar(&options.Checkout, "checkout", "", "the `FOLDER` that holds Postern's source")
	command.Flags().StringVar(&options.Git, "git", "", "the `URL` of a Git repository that holds Postern's source")
	command.Flags().StringVar(&options.Ref, "ref", "", "the `COMMIT`, tag or branch to take from it; unless set, its default branch")
	command.Flags().BoolVar(&update, "update", false, "replace an existing module's copy of Postern, and nothing else")
	command.MarkFlagsMutuallyExclusive("git", "checkout")
	command.MarkFlagsMutuallyExclusive("update", "module")
	return command
}
