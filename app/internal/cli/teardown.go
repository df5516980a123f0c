package cli

import (
	"cmp"
	"context"
	"net/http"

	"github.com/spf13/cobra"

	"postern.dev/postern/app/internal/wire"
	"postern.dev/postern/functions/teardown"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/blueprint"
)

func (c *cli) teardownCommand() *cobra.Command {
	var (
		identity blueprint.Request
		wait     waitOptions
	)
	command := &cobra.Command{
		Use:   "teardown [ID]",
		Short: "Remove an environment",
		Long: `Remove an environment: its objects in reverse order, and then its namespace.

Name it by its id, or as it was provisioned. Tearing down what never existed succeeds. Without --wait,
a custom resource with finalizers keeps the namespace until another teardown, or tick, finds that it has gone.`,
		Example: `  postern teardown shop-12-5f3a9c --wait
  postern teardown --repo acme/shop --pr 12`,
		Args: cobra.MaximumNArgs(1),
		RunE: c.withRuntime(wire.Command, func(ctx context.Context, runtime *wire.Runtime, args []string) error {
			if identity.PR != 0 {
				identity.Repo = cmp.Or(identity.Repo, runtime.Process.Config.AllBlueprints()[identity.Blueprint].Repo)
			}
			id, err := idOf(args, identity)
			if err != nil {
				return err
			}
			caller, err := runtime.Caller(ctx, "teardown", "provision")
			if err != nil {
				return err
			}
			c.progress.show("tearing down %s", id)
			answer, err := call[preview.Environment](ctx, caller, http.MethodDelete, teardown.Path, byID(id))
			if err != nil {
				return err
			}
			return c.waitAndShow(ctx, caller, answer, wait, preview.TornDown)
		}),
	}
	flags := command.Flags()
	flags.StringVar(&identity.Repo, "repo", "", "the repository, as `OWNER/NAME`; unless set, the blueprint's")
	flags.IntVar(&identity.PR, "pr", 0, "the pull request's number `N`")
	flags.StringVar(&identity.Key, "key", "", "the `KEY` that stands in for --repo and --pr")
	flags.StringVar(&identity.Blueprint, "blueprint", "", "the `NAME` of the blueprint that it was provisioned with, if any")
	wait.addFlags(command, "wait until the namespace has gone")
	return settings(command, "cluster", "client")
}

func idOf(args []string, identity blueprint.Request) (string, error) {
	byFlags := identity.Repo != "" || identity.PR != 0 || identity.Key != "" || identity.Blueprint != ""
	switch {
	case byFlags == (len(args) > 0): // both, or neither
		return "", fault.Invalid.Errorf("name the environment either by its ID, or by --repo and --pr, or by --key")
	case !byFlags:
		return args[0], nil
	}
	return identity.ID(), identity.Validate()
}
