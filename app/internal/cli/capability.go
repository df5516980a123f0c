package cli

import "github.com/spf13/cobra"

func (c *cli) capabilityCommands() []*cobra.Command {
	return []*cobra.Command{c.initCommand(), c.monitorCommand(), c.storeCommand()}
}
