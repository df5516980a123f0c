package cli

import "github.com/spf13/cobra"

func (c *cli) environmentCommands() []*cobra.Command { return nil }
