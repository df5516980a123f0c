package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"postern.dev/postern/app/internal/wire"
	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/state/item"
)

// listedItem describes an item without its value.
type listedItem struct {
	Capability string    `json:"capability"`
	Key        string    `json:"key"`
	Bytes      int       `json:"bytes"`
	ExpiresAt  time.Time `json:"expiresAt,omitzero"`
}

func listed(entry item.ArchiveEntry) listedItem {
	return listedItem{Capability: entry.Owner, Key: entry.Key, Bytes: len(entry.Value()), ExpiresAt: entry.ExpiresAt}
}

func (c *cli) storeCommand() *cobra.Command {
	command := parent(&cobra.Command{
		Use:   "store",
		Short: "List, read, write, export and import what capabilities have stored",
		Long: `List, read, write, export and import what capabilities have stored.

Reads go to the cluster. If the gateways use Redis, give the same --redis here, or they may
take 30 seconds to see a write.`,
		Example: `  postern store list
  postern store get unique-host shop.example.com
  postern store export > store.json`,
	}, c.storeListCommand(), c.storeGetCommand(), c.storeSetCommand(), c.storeDeleteCommand(), c.storeExportCommand(), c.storeImportCommand())
	for _, child := range command.Commands() {
		settings(child, "cluster")
	}
	return command
}

// withStore runs a command whose first argument, if it has one, is a capability's name.
func (c *cli) withStore(run func(context.Context, *item.Store, []string) error) runFunc {
	return c.withRuntime(wire.Command, func(ctx context.Context, runtime *wire.Runtime, args []string) error {
		if len(args) > 0 {
			if err := item.CheckOwner(args[0]); err != nil {
				return err
			}
		}
		store, err := runtime.Operators.Store(ctx)
		if err != nil {
			return err
		}
		return run(ctx, store, args)
	})
}

func (c *cli) storeListCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "list [CAPABILITY]",
		Short:   "List the keys of one capability, or of all",
		Example: `  postern store list unique-host`,
		Args:    cobra.MaximumNArgs(1),
		RunE: c.withStore(func(ctx context.Context, store *item.Store, args []string) error {
			archive, err := store.Export(ctx, cmp.Or(args...))
			if err != nil {
				return err
			}
			items := make([]listedItem, len(archive.Items))
			for i, entry := range archive.Items {
				items[i] = listed(entry)
			}
			return show(c, items, itemsText(items...))
		}),
	}
}

func itemsText(items ...listedItem) string {
	var rows [][]string
	for _, listed := range items {
		expires := ""
		if !listed.ExpiresAt.IsZero() {
			expires = listed.ExpiresAt.Format(time.RFC3339)
		}
		rows = append(rows, []string{listed.Capability, listed.Key, strconv.Itoa(listed.Bytes), expires})
	}
	return cmp.Or(table(rows, "CAPABILITY", "KEY", "BYTES", "EXPIRES"), "No items.\n")
}

func (c *cli) storeGetCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "get CAPABILITY KEY",
		Short:   "Print an item's value",
		Long:    "Print an item's value, byte for byte. On a terminal, control characters are spelt out.",
		Example: `  postern store get unique-host shop.example.com`,
		Args:    cobra.ExactArgs(2),
		RunE: c.withStore(func(ctx context.Context, store *item.Store, args []string) error {
			found, err := store.Of(args[0]).GetFresh(ctx, args[1])
			if err != nil {
				return err
			}
			if c.output != "json" && !isTerminal(c.Stdout) {
				return c.showBytes(found.Value)
			}
			return show(c, item.Archived(args[0], found), string(found.Value)+"\n")
		}),
	}
}

func (c *cli) storeSetCommand() *cobra.Command {
	var ttl time.Duration
	var ifAbsent bool
	command := &cobra.Command{
		Use:   "set CAPABILITY KEY [VALUE]",
		Short: "Store VALUE under a key; without VALUE, store standard input",
		Example: `  postern store set unique-host shop.example.com shop/web --if-absent
  postern store set reports latest --ttl 24h < report.json`,
		Args: cobra.RangeArgs(2, 3),
		RunE: c.withStore(func(ctx context.Context, store *item.Store, args []string) error {
			value, err := c.itemValue(args[2:])
			if err != nil {
				return err
			}
			write := store.Of(args[0]).Set
			if ifAbsent {
				write = store.Of(args[0]).Create
			}
			written, err := write(ctx, args[1], value, ttl)
			if err != nil {
				return err
			}
			stored := listed(item.Archived(args[0], written))
			return show(c, stored, itemsText(stored))
		}),
	}
	command.Flags().DurationVar(&ttl, "ttl", 0, "expire the item after this `DURATION`")
	command.Flags().BoolVar(&ifAbsent, "if-absent", false, "fail if the key already has an item")
	return command
}

func (c *cli) itemValue(given []string) ([]byte, error) {
	if len(given) > 0 {
		return []byte(given[0]), nil
	}
	_, value, err := c.readInput("-", item.MaxValue) // the store refuses one that is too long
	return value, err
}

func (c *cli) storeDeleteCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "delete CAPABILITY KEY",
		Short:   "Remove an item, if it is there",
		Example: `  postern store delete unique-host shop.example.com`,
		Args:    cobra.ExactArgs(2),
		RunE: c.withStore(func(ctx context.Context, store *item.Store, args []string) error {
			if err := store.Of(args[0]).Delete(ctx, args[1]); err != nil {
				return err
			}
			return show(c, listedItem{Capability: args[0], Key: args[1]}, fmt.Sprintf("%s has no item %q now.\n", args[0], args[1]))
		}),
	}
}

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
