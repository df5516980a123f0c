package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"postern.dev/postern/kubeclient"
	"postern.dev/postern/policies/gatekeeper/importer"
	"postern.dev/postern/policies/imported"
)

func (c *cli) importCommand() *cobra.Command {
	return parent(&cobra.Command{Use: "import", Short: "Take over the policies of another tool"},
		c.importGatekeeperCommand(),
		c.importKubernetesCommand(),
		c.importKyvernoCommand(),
	)
}

func (c *cli) importGatekeeperCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "gatekeeper --out DIR",
		Short: "Write a cluster's constraints, mutators and all that they need to a folder",
		Long: `Write the templates, constraints, mutators, ExpansionTemplates, providers and namespace exclusions of the cluster's
Gatekeeper to a folder that --policies can load, and list what could not be taken.
Nothing in the cluster is changed.`,
		Example: `  postern import gatekeeper --out policies/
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
		return show(c, taken, importText(taken, folder))
	})
}

func importText(taken *importer.Import, folder string) string {
	summary := section("Wrote "+folder, []string{
		fmt.Sprint("templates: ", taken.Templates),
		fmt.Sprint("constraints: ", taken.Constraints),
		fmt.Sprint("mutators: ", taken.Mutators),
		fmt.Sprint("expansion templates: ", taken.ExpansionTemplates),
		fmt.Sprint("providers: ", taken.Providers),
		"exempt namespaces: " + cmp.Or(strings.Join(taken.ExemptNamespaces, ", "), "none"),
	})
	return paragraphs(summary, remarksText("Notes:", taken.Notes), remarksText("No longer covered:", taken.Uncovered),
		remarksText("Not taken:", taken.Skipped), afterImport(folder))
}

func remarksText(heading string, remarks []imported.Remark) string {
	var lines []string
	for _, remark := range remarks {
		lines = append(lines, fmt.Sprintf("%s/%s: %s", remark.Kind, remark.Name, remark.Reason))
	}
	return section(heading, lines)
}
