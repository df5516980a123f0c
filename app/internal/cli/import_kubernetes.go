package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"postern.dev/postern/kubeclient"
	"postern.dev/postern/policies/kubernetes/importer"
)

func (c *cli) importKubernetesCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "kubernetes --out DIR",
		Short: "Write a cluster's admission policies and their bindings to a folder",
		Long: `Write the cluster's ValidatingAdmissionPolicies and MutatingAdmissionPolicies, with their bindings, to a folder
that --policies can load, and list what could not be taken. Nothing in the cluster is changed.`,
		Example: `  postern import kubernetes --out policies/
  postern scan --policies policies/`,
	}
	return c.importSubcommand(command, func(ctx context.Context, kube *kubeclient.Client, folder string) error {
		taken, err := importer.Read(ctx, kube)
		if err != nil {
			return err
		}
		if err := taken.Write(folder); err != nil {
			return err
		}
		summary := fmt.Sprintf("Wrote %s\n  policies: %d\n  bindings: %d\n", folder, taken.Policies, taken.Bindings)
		return show(c, taken, importReport(folder, summary, taken.Notes, taken.Skipped))
	})
}
