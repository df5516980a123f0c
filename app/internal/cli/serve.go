package cli

import (
	"context"

	awslambda "github.com/aws/aws-lambda-go/lambda"
	"github.com/spf13/cobra"

	"postern.dev/postern/app/internal/wire"
)

func (c *cli) serveCommand() *cobra.Command {
	return settings(&cobra.Command{
		Use:   "serve",
		Short: "Run the gateway: the admission webhooks, the API and the console",
		Long: `Run the gateway: the admission webhooks, the API and the console. It also does the work of 'postern tick' on a timer,
and runs the capabilities' watches. --functions chooses among these.

Admission alone needs no cluster. The API refuses every call until it has a token. The webhooks
want a client certificate or the webhook secret; with neither, they answer on loopback only.`,
		Example: `  postern serve --policies builtin:restricted --policies ./policies
  POSTERN_API_TOKEN=$(cat token) postern serve --redis redis://127.0.0.1:6379
  postern serve --listen :8443 --tls-cert tls.crt --tls-key tls.key \
    --webhook-secret file:webhook-secret --functions mutate,validate`,
		Args: cobra.NoArgs,
		// The other commands and their flags would stay in memory, for every collection to go through.
		PreRun: func(command *cobra.Command, _ []string) { command.Root().ResetCommands() },
		RunE: c.withRuntime(wire.Server, func(ctx context.Context, runtime *wire.Runtime, _ []string) error {
			service, err := runtime.Service(ctx)
			if err != nil {
				return err
			}
			listener, err := runtime.Process.Listen(ctx)
			if err != nil {
				return err
			}
			return service.Serve(ctx, listener)
		}),
	}, "server", "api-token", "cluster", "policy", "capability", "environment", "forge")
}

// RunLambda answers Lambda's invocations. It returns, with an exit code, only if it cannot start.
func (p Program) RunLambda(ctx context.Context) int {
	c := &cli{Program: p}
	return c.exit(ctx, c.serveLambda(ctx))
}

func (c *cli) serveLambda(ctx context.Context) error {
	runtime, err := c.runtime(nil, wire.Lambda)
	if err != nil {
		return err
	}
	service, err := runtime.Service(ctx)
	if err != nil {
		return err
	}
	invoker, err := service.Invoker(ctx)
	if err != nil {
		return err
	}
	awslambda.StartWithOptions(invoker, awslambda.WithContext(ctx))
	return nil
}
