package cli

import (
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"postern.dev/postern/app/internal/wire"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/state/item"
)

// listedItem describes an item without its value.
type listedItem struct {
	Capability string    `json:"capability"`
	Key        string    `json:"key"`
	Bytes      int       `json:"bytes"`
	ExpiresAt  time.Time `json:"expiresAt,omitzero"`
}

func listed(item item.ArchiveEntry) listedItem {
	return listedItem{Capability: item.Owner, Key: item.Key, Bytes: len(item.Value()), ExpiresAt: item.ExpiresAt}
}

func (c *cli) storeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "store",
		Short: "List, read, write, export and import what capabilities have stored",
		Long: `List, read, write, export and import what capabilities have stored.

Reads go to the cluster. If the gateways use Redis, give the same --redis here, or they may
take 30 seconds to see a write.`,
		Example: `  postern store list
  postern store get unique-host shop.example.com
  postern store export > store.json`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	for _, sub := range []*cobra.Command{
		c.storeListCommand(), c.storeGetCommand(), c.storeSetCommand(), c.storeDeleteCommand(), c.storeExportCommand(), c.storeImportCommand(),
	} {
		command.AddCommand(settings(sub, "cluster"))
	}
	return command
}

// shelf opens the store, having checked the capability's name if one is given.
func (c *cli) shelf(command *cobra.Command, capability ...string) (*item.Store, error) {
	for _, name := range capability {
		if err := item.CheckOwner(name); err != nil {
			return nil, err
		}
	}
	runtime, err := c.runtime(command, wire.Command)
	if err != nil {
		return nil, err
	}
	return runtime.Operators.Store(command.Context())
}

func (c *cli) storeListCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "list [CAPABILITY]",
		Short:   "List the keys of one capability, or of all",
		Example: `  postern store list unique-host`,
		Args:    cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			archive, err := c.exportStore(command, args)
			if err != nil {
				return err
			}
			items := make([]listedItem, len(archive.Items))
			for i, item := range archive.Items {
				items[i] = listed(item)
			}
			return show(c, items, func(w io.Writer) error { return writeItems(w, items) })
		},
	}
}

func writeItems(w io.Writer, items []listedItem) error {
	if len(items) == 0 {
		_, err := fmt.Fprintln(w, "No items.")
		return err
	}
	rows := make([][]string, len(items))
	for i, item := range items {
		rows[i] = []string{item.Capability, item.Key, strconv.Itoa(item.Bytes), ""}
		if !item.ExpiresAt.IsZero() {
			rows[i][3] = item.ExpiresAt.Format(time.RFC3339)
		}
	}
	return writeTable(w, []string{"CAPABILITY", "KEY", "BYTES", "EXPIRES"}, rows)
}

func (c *cli) storeGetCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "get CAPABILITY KEY",
		Short:   "Print an item's value, byte for byte unless to a terminal",
		Example: `  postern store get unique-host shop.example.com`,
		Args:    cobra.ExactArgs(2),
		RunE: func(command *cobra.Command, args []string) error {
			shelf, err := c.shelf(command, args[0])
			if err != nil {
				return err
			}
			found, err := shelf.Of(args[0]).GetFresh(command.Context(), args[1])
			if err != nil {
				return err
			}
			return show(c, item.Archived(args[0], found), func(w io.Writer) (err error) {
				if isTerminal(w) {
					_, err = fmt.Fprintln(w, printable(string(found.Value)))
				} else {
					_, err = w.Write(found.Value)
				}
				return err
			})
		},
	}
}

func (c *cli) storeSetCommand() *cobra.Command {
	var ttl time.Duration
	var ifAbsent bool
	command := &cobra.Command{
		Use:   "set CAPABILITY KEY [VALUE]",
		Short: "Store a value, or else standard input",
		Example: `  postern store set unique-host shop.example.com shop/web --if-absent
  postern store set reports latest --ttl 24h < report.json`,
		Args: cobra.RangeArgs(2, 3),
		RunE: func(command *cobra.Command, args []string) error {
			shelf, err := c.shelf(command, args[0])
			if err != nil {
				return err
			}
			value, err := c.itemValue(args[2:])
			if err != nil {
				return err
			}
			write := shelf.Of(args[0]).Set
			if ifAbsent {
				write = shelf.Of(args[0]).Create
			}
			written, err := write(command.Context(), args[1], value, ttl)
			if err != nil {
				return err
			}
			stored := listed(item.Archived(args[0], written))
			return show(c, stored, func(w io.Writer) error { return writeItems(w, []listedItem{stored}) })
		},
	}
	command.Flags().DurationVar(&ttl, "ttl", 0, "expire the item after this long")
	command.Flags().BoolVar(&ifAbsent, "if-absent", false, "fail if the key already has an item")
	return command
}

func (c *cli) itemValue(given []string) ([]byte, error) {
	if len(given) > 0 {
		return []byte(given[0]), nil
	}
	value, err := io.ReadAll(io.LimitReader(c.Stdin, item.MaxValue+1)) // the store refuses the byte too many
	return value, fault.Invalid.Wrap(err)
}

func (c *cli) storeDeleteCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "delete CAPABILITY KEY",
		Short:   "Remove an item, if it is there",
		Example: `  postern store delete unique-host shop.example.com`,
		Args:    cobra.ExactArgs(2),
		RunE: func(command *cobra.Command, args []string) error {
			shelf, err := c.shelf(command, args[0])
			if err != nil {
				return err
			}
			if err := shelf.Of(args[0]).Delete(command.Context(), args[1]); err != nil {
				return err
			}
			return show(c, listedItem{Capability: args[0], Key: args[1]}, func(w io.Writer) error {
				_, err := fmt.Fprintf(w, "%s has no item %q now.\n", args[0], args[1])
				return err
			})
		},
	}
}
