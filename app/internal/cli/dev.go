package cli

import "github.com/spf13/cobra"

func (c *cli) devCommands() []*cobra.Command { return nil }
