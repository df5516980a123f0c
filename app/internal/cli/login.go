package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"runtime"
	"time"

	"github.com/spf13/cobra"

	"postern.dev/postern/app/internal/wire"
	"postern.dev/postern/functions"
	"postern.dev/postern/functions/console"
	"postern.dev/postern/gateway"
	"postern.dev/postern/internal/config"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/identity/credential"
)

var errNoGateway = fault.Invalid.Errorf("say which gateway, with --gateway or POSTERN_GATEWAY")

func (c *cli) loginCommand() *cobra.Command {
	var noBrowser bool
	command := &cobra.Command{
		Use:   "login",
		Short: "Sign in to a gateway in the browser",
		Long: `Sign in to a gateway in the browser, as for its console. Commands with the same --gateway then act as you,
for 12 hours at most. The browser must run on this computer.`,
		Example: "  postern login --gateway https://postern.example.com",
		Args:    cobra.NoArgs,
		RunE: c.withRuntime(wire.Command, func(ctx context.Context, parts *wire.Runtime, _ []string) error {
			return c.login(ctx, parts.Process.Config.Client, !noBrowser)
		}),
	}
	command.Flags().BoolVar(&noBrowser, "no-browser", false, "only print the page to open")
	return settings(command, "gateway", "gateway-ca")
}

func (c *cli) login(ctx context.Context, to config.Client, opensBrowser bool) error {
	if to.Gateway == "" {
		return errNoGateway
	}
	client, err := gateway.NewClient(to.Gateway, "", to.GatewayCA)
	if err != nil {
		return err
	}

	flow := credential.Flow{Gateway: to.Gateway}
	flow.Show = func(page string) {
		c.note("Sign in at %s", page)
		c.progress.show("waiting for you to sign in")
		if opensBrowser {
			openBrowser(page)
		}
	}
	flow.Redeem = func(ctx context.Context, redemption credential.Redemption) (credential.Issued, error) {
		body, err := json.Marshal(redemption)
		if err != nil {
			return credential.Issued{}, err
		}
		return call[credential.Issued](ctx, client, http.MethodPost, console.LoginPath, functions.Request{Body: body})
	}
	login, err := flow.Run(ctx)
	if err != nil {
		return err
	}
	return show(c, login, fmt.Sprintf("Logged in as %s until %s.\n", login.Name, login.ExpiresAt.Local().Format(time.DateTime)))
}

// openBrowser reports no failure, since the page has been printed too.
func openBrowser(page string) {
	opener := exec.Command("xdg-open", page)
	switch runtime.GOOS {
	case "darwin":
		opener = exec.Command("open", page)
	case "windows":
		opener = exec.Command("rundll32", "url.dll,FileProtocolHandler", page)
	}
	_ = opener.Start()
}

func (c *cli) logoutCommand() *cobra.Command {
	return settings(&cobra.Command{
		Use:     "logout",
		Short:   "Forget the token that login saved for a gateway",
		Example: "  postern logout --gateway https://postern.example.com",
		Args:    cobra.NoArgs,
		RunE: c.withRuntime(wire.Command, func(_ context.Context, parts *wire.Runtime, _ []string) error {
			address := parts.Process.Config.Gateway
			if address == "" {
				return errNoGateway
			}
			if err := credential.Logout(address); err != nil {
				return err
			}
			return show(c, map[string]string{"gateway": address}, "Logged out of "+address+".\n")
		}),
	}, "gateway")
}
