package cli

import (
	"encoding/json"
	"net/http"

	"github.com/spf13/cobra"

	"postern.dev/postern/functions/provision"
	"postern.dev/postern/internal/preview"
)

func (c *cli) extendCommand() *cobra.Command {
	var extension provision.Extension
	command := &cobra.Command{
		Use:   "extend ID",
		Short: "Put off an environment's expiry",
		Example: `  postern extend shop-12-5f3a9c
  postern extend shop-12-5f3a9c --ttl 168h`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, arguments []string) error {
			caller, err := c.caller(command, "provision")
			if err != nil {
				return err
			}
			request := about(arguments[0])
			if request.Body, err = json.Marshal(extension); err != nil {
				return err
			}
			answer, err := call[preview.Environment](command.Context(), caller, http.MethodPost, provision.ExtendPath, request)
			if err != nil {
				return err
			}
			return c.showEnvironment(answer)
		},
	}
	command.Flags().StringVar(&extension.TTL, "ttl", "", "how long it lives from now, as a `DURATION` such as 36h; unless set, its blueprint's ttl")
	return settings(command, "cluster", "client")
}
