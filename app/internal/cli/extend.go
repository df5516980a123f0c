package cli

import (
	"encoding/json"
	"net/http"

	"github.com/spf13/cobra"

	"postern.dev/postern/functions/provision"
)

func (c *cli) extendCommand() *cobra.Command {
	var extension provision.Extension
	command := &cobra.Command{
		Use:   "extend ID",
		Short: "Put off an environment's expiry",
		Long:  "Put off the time at which an environment expires and is torn down." + aboutID,
		Example: `  postern extend shop-12-5f3a9c
  postern extend shop-12-5f3a9c --ttl 168h`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) (err error) {
			request := byID(args[0])
			if request.Body, err = json.Marshal(extension); err != nil {
				return err
			}
			_, err = callAndShow(c, command, route{"provision", http.MethodPost, provision.ExtendPath}, request, environmentText)
			return err
		},
	}
	command.Flags().StringVar(&extension.TTL, "ttl", "",
		"how long it lives from now, as a `DURATION` such as 36h; unless set, its blueprint's ttl")
	return settings(command, "cluster", "client")
}
