package cli

import "github.com/spf13/cobra"

func (c *cli) planCommands() []*cobra.Command { return nil }
