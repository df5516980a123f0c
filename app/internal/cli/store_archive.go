package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/state/item"
)

func (c *cli) storeExportCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "export [CAPABILITY]",
		Short:   "Print the items of one capability, or of all, as JSON that import reads",
		Example: `  postern store export > store.json`,
		Args:    cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			archive, err := c.exportStore(command, args)
			if err != nil {
				return err
			}
			c.output = "json"
			return show(c, archive, nil)
		},
	}
}

func (c *cli) exportStore(command *cobra.Command, capability []string) (item.Archive, error) {
	shelf, err := c.shelf(command, capability...)
	if err != nil {
		return item.Archive{}, err
	}
	return shelf.Export(command.Context(), cmp.Or(capability...))
}

func (c *cli) storeImportCommand() *cobra.Command {
	var only string
	var overwrite bool
	command := &cobra.Command{
		Use:   "import FILE",
		Short: "Store the items of an export, or of a PeprStore object",
		Long: `Store the items of an export, or of a PeprStore object. FILE may be - for standard input.

The whole file is checked first. If a key already has another value, nothing is written
without --overwrite. An import that was cut short can be run again.`,
		Example: `  postern store import store.json
  kubectl get peprstores -n pepr-system -o yaml | postern store import -`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			archive, err := c.readArchive(args[0], only)
			if err != nil {
				return err
			}
			shelf, err := c.shelf(command)
			if err != nil {
				return err
			}
			imported, err := shelf.Import(command.Context(), archive, overwrite)
			if err != nil {
				return err
			}
			return show(c, imported, func(w io.Writer) error {
				_, err := fmt.Fprintf(w, "%d written, %d unchanged, %d expired\n", imported.Written, imported.Unchanged, imported.Expired)
				return err
			})
		},
	}
	command.Flags().StringVar(&only, "capability", "", "take only the items of the capability with this `NAME`")
	command.Flags().BoolVar(&overwrite, "overwrite", false, "replace items that have another value or expiry")
	return command
}

func (c *cli) readArchive(name, capability string) (item.Archive, error) {
	input := c.Stdin
	if name == "-" {
		name = "standard input"
	} else {
		file, err := os.Open(name)
		if err != nil {
			return item.Archive{}, fault.Invalid.Wrap(err)
		}
		defer func() { _ = file.Close() }()
		input = file
	}
	data, err := io.ReadAll(io.LimitReader(input, document.MaxBytes+1)) // the parser refuses the byte too many
	if err != nil {
		return item.Archive{}, fault.Invalid.Wrap(err)
	}
	return item.ReadArchive(name, data, capability)
}
