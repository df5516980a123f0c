package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"postern.dev/postern/app/internal/wire"
)

func (c *cli) devCommand() *cobra.Command {
	options := wire.DevOptions{Progress: c.Stderr}
	var publicURL string
	command := settings(&cobra.Command{
		Use:   "dev",
		Short: "Try policies and previews on a cluster, or in a local sandbox",
		Long: `Run a gateway, and register it as a cluster's admission webhook until you stop it. Policies are reloaded when you save them.

With --sandbox it starts a real Kubernetes control plane on loopback, in which no container runs.
Without it, it really judges what enters the cluster of your kubeconfig, which must be able to
reach this machine.`,
		Example: `  postern dev --sandbox --policies builtin:restricted --policies ./policies
  postern dev --context kind-kind --listen :8443 --url https://host.docker.internal:8443 --namespace playground`,
		Args: cobra.NoArgs,
		RunE: c.withRuntime(wire.Server, func(ctx context.Context, runtime *wire.Runtime, _ []string) error {
			options.URL = cmp.Or(options.URL, publicURL)
			options.Public = publicURL != ""
			c.progress.show("starting")
			return runtime.Dev(ctx, options, func(session wire.DevSession) error { return show(c, session, devSessionText(session)) })
		}),
	}, "server", "api-token", "cluster", "policy", "capability", "environment", "forge")
	flags := command.Flags()
	flags.BoolVar(&options.Sandbox, "sandbox", false, "start a cluster on this machine, and delete it on exit")
	flags.BoolVar(&options.WriteToForges, "write-to-forges", false, "with --sandbox, still post comments and commit statuses")
	flags.StringVar(&options.URL, "url", "", "the `URL` at which the apiserver reaches the gateway; unless set, the listening address")
	flags.StringVar(&publicURL, "public-url", "", "in place of --url, the `URL` of a tunnel that has a publicly trusted certificate")
	flags.StringSliceVar(&options.Namespaces, "namespace", nil, "judge only objects in the namespaces with these `NAMES`")
	command.MarkFlagsMutuallyExclusive("sandbox", "url", "public-url")
	for _, other := range []string{"kubeconfig", "context", "redis"} {
		command.MarkFlagsMutuallyExclusive("sandbox", other)
	}
	return command
}

func devSessionText(session wire.DevSession) string {
	var text strings.Builder
	fmt.Fprintf(&text, "\nPostern is the admission webhook of the cluster at %s.\n", session.Cluster)
	if session.Kubeconfig != "" {
		text.WriteString("That is a sandbox: its control plane is real, but no container runs.\n")
	}
	text.WriteString("\nIn another shell:\n\n")
	for _, name := range slices.Sorted(maps.Keys(session.Environment)) {
		fmt.Fprintf(&text, "  export %s='%s'\n", name, strings.ReplaceAll(session.Environment[name], "'", `'\''`))
	}
	text.WriteString("\nCtrl-C removes the webhooks and stops.\n\n")
	return text.String()
}
