package cli

import "github.com/spf13/cobra"

func (c *cli) installCommands() []*cobra.Command { return nil }
