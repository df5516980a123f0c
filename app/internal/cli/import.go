package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"postern.dev/postern/app/internal/wire"
	"postern.dev/postern/policies/gatekeeper/importer"
)

func (c *cli) importCommand() *cobra.Command {
	var folder string
	command := &cobra.Command{
		Use:   "gatekeeper --out DIR",
		Short: "Write a cluster's constraints, mutators and all that they need to a folder",
		Long: `Write the templates, constraints, mutators, ExpansionTemplates, providers and namespace exclusions of the cluster's
Gatekeeper to a folder that --policies can load, and list what could not be taken.
Nothing in the cluster is changed.`,
		Example: `  postern import gatekeeper --out policies/
  postern scan --policies policies/
  postern serve --policies policies/ --shadow`,
		Args: cobra.NoArgs,
		PreRunE: func(command *cobra.Command, _ []string) error {
			if folder == "" {
				return usageError(command, errors.New("name a new folder with --out DIR"))
			}
			return importer.CheckFolder(folder)
		},
		RunE: c.withRuntime(wire.Command, func(ctx context.Context, runtime *wire.Runtime, _ []string) error {
			kube, err := runtime.Connections.Kube(ctx)
			if err != nil {
				return err
			}
			imported, err := importer.Read(ctx, kube)
			if err != nil {
				return err
			}
			if err := imported.Write(folder); err != nil {
				return err
			}
			return show(c, imported, importText(imported, folder))
		}),
	}
	command.Flags().StringVar(&folder, "out", "", "the `DIR` to write, which must be new or empty")
	return parent(&cobra.Command{Use: "import", Short: "Take over the policies of another tool"},
		settings(command, "kubeconfig", "context"),
		c.importKubernetesCommand(),
		c.importKyvernoCommand(),
	)
}

func importText(imported *importer.Import, folder string) string {
	summary := section("Wrote "+folder, []string{
		fmt.Sprint("templates: ", imported.Templates),
		fmt.Sprint("constraints: ", imported.Constraints),
		fmt.Sprint("mutators: ", imported.Mutators),
		fmt.Sprint("expansion templates: ", imported.ExpansionTemplates),
		fmt.Sprint("providers: ", imported.Providers),
		"exempt namespaces: " + cmp.Or(strings.Join(imported.ExemptNamespaces, ", "), "none"),
	})
	return paragraphs(summary, remarksText("Notes:", imported.Notes), remarksText("No longer covered:", imported.Uncovered),
		remarksText("Not taken:", imported.Skipped))
}

func remarksText(heading string, remarks []importer.Remark) string {
	var lines []string
	for _, remark := range remarks {
		lines = append(lines, fmt.Sprintf("%s/%s: %s", remark.Kind, remark.Name, remark.Reason))
	}
	return section(heading, lines)
}
