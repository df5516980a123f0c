package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"postern.dev/postern/kubeclient"
	"postern.dev/postern/policies/kyverno/importer"
)

func (c *cli) importKyvernoCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "kyverno --out DIR",
		Short: "Write a cluster's Kyverno policies and exceptions to a folder",
		Long: `Write the policies in CEL of the cluster's Kyverno, with their exceptions, to a folder that --policies can load,
and list each policy and rule that could not be taken. Nothing in the cluster is changed.`,
		Example: `  postern import kyverno --out policies/
  postern scan --policies policies/
  postern serve --policies policies/ --shadow`,
	}
	return c.importSubcommand(command, func(ctx context.Context, kube *kubeclient.Client, folder string) error {
		taken, err := importer.Read(ctx, kube)
		if err != nil {
			return err
		}
		if err := taken.Write(folder); err != nil {
			return err
		}
		summary := fmt.Sprintf("Wrote %s\n  policies: %d\n  exceptions: %d\n", folder, taken.Policies, taken.Exceptions)
		return show(c, taken, importReport(folder, summary, taken.Notes, taken.Skipped))
	})
}
