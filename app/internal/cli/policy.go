package cli

import (
	"io"

	"github.com/spf13/cobra"
)

func (c *cli) policyCommands() []*cobra.Command {
	return []*cobra.Command{c.checkCommand(), c.testCommand(), c.scanCommand(), c.replayCommand(), c.importCommand(), c.bundleCommand()}
}

// withPolicies gives a command the settings that say which policies to load, and how.
func withPolicies(command *cobra.Command) *cobra.Command {
	return settings(command, "policies", "policy-token", "policy-key", "policy-hmac-key", "policy-key-algorithm", "policy-key-scope",
		"policy-skip-verify", "policy-timeout", "ignored-namespaces")
}

// parentCommand only holds others. Unlike cobra's default, it refuses a misspelt one.
func parentCommand(use, short string, children ...*cobra.Command) *cobra.Command {
	parent := &cobra.Command{
		Use:   use,
		Short: short,
		Args:  cobra.NoArgs,
		RunE:  func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	parent.AddCommand(children...)
	return parent
}

// printableWriter is [printable] for a stream that is written in whole lines.
type printableWriter struct{ io.Writer }

func (w printableWriter) Write(text []byte) (int, error) {
	_, err := io.WriteString(w.Writer, printable(string(text)))
	return len(text), err
}
