package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"postern.dev/postern/app/internal/wire"
	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/state/item"
)

func (c *cli) storeExportCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "export [CAPABILITY]",
		Short:   "Print the items of one capability, or of all, as JSON that import reads",
		Example: `  postern store export > store.json`,
		Args:    cobra.MaximumNArgs(1),
		RunE: c.withStore(func(ctx context.Context, store *item.Store, args []string) error {
			archive, err := store.Export(ctx, cmp.Or(args...))
			if err != nil {
				return err
			}
			return showJSON(c, archive)
		}),
	}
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
		RunE: c.withRuntime(wire.Command, func(ctx context.Context, runtime *wire.Runtime, args []string) error {
			name, data, err := c.readInput(args[0], document.MaxBytes) // the parser refuses one that is too long
			if err != nil {
				return err
			}
			archive, err := item.ReadArchive(name, data, only)
			if err != nil {
				return err
			}

			store, err := runtime.Operators.Store(ctx)
			if err != nil {
				return err
			}
			counts, err := store.Import(ctx, archive, overwrite)
			if err != nil {
				return err
			}
			return show(c, counts, fmt.Sprintf("%d written, %d unchanged, %d expired\n", counts.Written, counts.Unchanged, counts.Expired))
		}),
	}
	command.Flags().StringVar(&only, "capability", "", "take only the items of the capability with this `NAME`")
	command.Flags().BoolVar(&overwrite, "overwrite", false, "replace items that have another value or expiry")
	return command
}
