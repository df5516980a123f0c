package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"postern.dev/postern/app/internal/wire"
	"postern.dev/postern/policies/gatekeeper/importer"
)

func (c *cli) importCommand() *cobra.Command {
	var folder string
	command := &cobra.Command{
		Use:   "gatekeeper --out DIR",
		Short: "Write a cluster's templates, constraints and namespace exclusions to a folder",
		Long: `Write the ConstraintTemplates, the constraints and the namespace exclusions of the cluster's Gatekeeper to a folder
that --policies can load, and list what could not be taken. Nothing in the cluster is changed.`,
		Example: `  postern import gatekeeper --out policies/
  postern scan --policies policies/
  postern serve --policies policies/ --shadow`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if folder == "" {
				return usageError(command, errors.New("name a new folder with --out DIR"))
			}
			return c.importGatekeeper(command, folder)
		},
	}
	command.Flags().StringVar(&folder, "out", "", "the `DIR` to write, which must be new or empty")
	return parentCommand("import", "Take over the policies of another tool", settings(command, "kubeconfig", "context"))
}

func (c *cli) importGatekeeper(command *cobra.Command, folder string) error {
	if err := importer.CheckFolder(folder); err != nil {
		return err
	}
	runtime, err := c.runtime(command, wire.Command)
	if err != nil {
		return err
	}
	kube, err := runtime.Connections.Kube(command.Context())
	if err != nil {
		return err
	}
	imported, err := importer.Read(command.Context(), kube)
	if err != nil {
		return err
	}
	if err := imported.Write(folder); err != nil {
		return err
	}
	return show(c, imported, func(w io.Writer) error { return writeImport(w, imported, folder) })
}

func writeImport(w io.Writer, imported *importer.Import, folder string) error {
	var text strings.Builder
	fmt.Fprintf(&text, "Wrote %s\n  templates: %d\n  constraints: %d\n  exempt namespaces: %s\n",
		folder, imported.Templates, imported.Constraints, cmp.Or(strings.Join(imported.ExemptNamespaces, ", "), "none"))
	list := func(heading string, remarks []importer.Remark) {
		if len(remarks) > 0 {
			fmt.Fprintf(&text, "\n%s\n", heading)
		}
		for _, remark := range remarks {
			writeIndented(&text, "  ", fmt.Sprintf("%s/%s: %s", remark.Kind, remark.Name, remark.Reason))
		}
	}
	list("Notes:", imported.Notes)
	list("Not taken:", imported.Skipped)
	_, err := io.WriteString(w, printable(text.String()))
	return err
}
