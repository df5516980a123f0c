package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"postern.dev/postern/app/internal/wire"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/policies/imported"
)

// An importFunc reads a cluster, writes the folder and shows what it did.
type importFunc func(ctx context.Context, kube *kubeclient.Client, folder string) error

// importSubcommand gives a command that has only its help the flags and checks of every import.
func (c *cli) importSubcommand(command *cobra.Command, run importFunc) *cobra.Command {
	var folder string
	command.Args = cobra.NoArgs
	command.PreRunE = func(command *cobra.Command, _ []string) error {
		if folder == "" {
			return usageError(command, errors.New("name a new folder with --out DIR"))
		}
		return imported.CheckFolder(folder)
	}
	command.RunE = c.withRuntime(wire.Command, func(ctx context.Context, runtime *wire.Runtime, _ []string) error {
		kube, err := runtime.Connections.Kube(ctx)
		if err != nil {
			return err
		}
		c.progress.show("reading the policies of %s", kube.Server())
		return run(ctx, kube, folder)
	})
	command.Flags().StringVar(&folder, "out", "", "the `DIR` to write, which must be new or empty")
	return settings(command, "kubeconfig", "context")
}

// importReport is an import's summary, its notes, what it did not take, and what to do next.
func importReport(folder, summary string, notes, skipped []imported.Remark) string {
	return paragraphs(summary, remarksText("Notes:", notes), remarksText("Not taken:", skipped), afterImport(folder))
}

func afterImport(folder string) string {
	return section("Next, see what these policies find in the cluster:", []string{"postern scan --policies " + folder})
}
