package cli

import (
	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"postern.dev/postern/app/internal/wire"
	"postern.dev/postern/internal/config"
)

func (c *cli) configCommand() *cobra.Command {
	var schema bool
	command := &cobra.Command{
		Use:   "config",
		Short: "Show the effective configuration, or its JSON Schema",
		Long: `Show the configuration that the file, the variables and the flags add up to.

Secrets appear as their references, and passwords in URLs are masked.`,
		Example: `  postern config
  postern config --config prod.yaml -o json
  postern config --schema > postern.schema.json`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if schema {
				return showJSON(c, config.Schema())
			}
			runtime, err := c.runtime(command.Flags(), wire.Command)
			if err != nil {
				return err
			}
			masked, err := runtime.Process.Config.MaskedJSON()
			if err != nil {
				return err
			}
			text, err := yaml.JSONToYAML(masked)
			if err != nil {
				return err
			}
			return show(c, masked, string(text))
		},
	}
	command.Flags().BoolVar(&schema, "schema", false, "print the JSON Schema of postern.yaml instead")
	return settings(command, "cluster", "client", "server", "policy", "capability", "environment", "forge", "install")
}
