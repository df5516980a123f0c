package cli

import (
	"encoding/json"
	"net/http"

	"github.com/spf13/cobra"

	"postern.dev/postern/functions/provision"
	"postern.dev/postern/internal/preview"
)

// redeployCommands are those that deploy an environment again. A pull request's comment can give each of them too.
func (c *cli) redeployCommands() []*cobra.Command {
	return []*cobra.Command{
		c.redeployCommand(preview.ActionRedeploy, &cobra.Command{
			Use: "redeploy ID", Short: "Deploy an environment's commit again, and restart its pods", Args: cobra.ExactArgs(1),
			Long: `Deploy an environment's commit again with today's blueprint, restart its pods, and rerun failed Jobs. Its data stays.
This also brings back an environment that has expired or was torn down.` + aboutID,
			Example: `  postern redeploy shop-12-5f3a9c --wait`,
		}),
		c.redeployCommand(preview.ActionReset, &cobra.Command{
			Use: "reset ID", Short: "Delete an environment's namespace, with its data, and deploy it afresh", Args: cobra.ExactArgs(1),
			Long:    "Delete an environment's namespace, with its data and generated passwords, and deploy it afresh." + aboutID,
			Example: `  postern reset shop-12-5f3a9c --wait`,
		}),
		c.redeployCommand(preview.ActionPin, &cobra.Command{
			Use: "pin ID SHA", Short: "Keep an environment at one of its pull request's commits", Args: cobra.ExactArgs(2),
			Long:    "Deploy one of the pull request's commits, and stay there whatever is pushed, until 'postern unpin'." + aboutID,
			Example: `  postern pin shop-12-5f3a9c 8202758`,
		}),
		c.redeployCommand(preview.ActionUnpin, &cobra.Command{
			Use: "unpin ID", Short: "Let an environment follow its pull request again", Args: cobra.ExactArgs(1),
			Long:    "Undo 'postern pin': deploy the pull request's newest commit, and follow its pushes again." + aboutID,
			Example: `  postern unpin shop-12-5f3a9c`,
		}),
		c.redeployCommand(preview.ActionSet, &cobra.Command{
			Use: "set ID NAME=VALUE...", Short: "Set an environment's variables, and keep them across pushes", Args: cobra.MinimumNArgs(2),
			Long: `Set variables of one environment, and deploy it again. The blueprint must list them under settable.
They last across pushes, until 'postern unset'.` + aboutID,
			Example: `  postern set shop-12-5f3a9c checkout=new`,
		}),
		c.redeployCommand(preview.ActionUnset, &cobra.Command{
			Use: "unset ID NAME...", Short: "Give variables the blueprint's values again", Args: cobra.MinimumNArgs(2),
			Long:    "Undo 'postern set': give variables the blueprint's values again." + aboutID,
			Example: `  postern unset shop-12-5f3a9c checkout`,
		}),
	}
}

func (c *cli) redeployCommand(action preview.Action, command *cobra.Command) *cobra.Command {
	var wait waitOptions
	command.RunE = func(command *cobra.Command, args []string) error {
		parsed, err := preview.ParseCommand(action, args[1:])
		if err != nil {
			return err
		}
		request := byID(args[0])
		if request.Body, err = json.Marshal(parsed); err != nil {
			return err
		}
		caller, err := c.caller(command, "provision", "status")
		if err != nil {
			return err
		}
		answer, err := call[preview.Environment](command.Context(), caller, http.MethodPost, provision.CommandPath(action), request)
		if err != nil {
			return err
		}
		return c.waitAndShow(command.Context(), caller, answer, wait, preview.Ready)
	}
	wait.addFlags(command, "wait until it is ready or has failed, and exit by the outcome")
	return settings(command, "cluster", "client", "environment", "policies")
}
