package cli

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/spf13/cobra"

	"postern.dev/postern/functions"
	"postern.dev/postern/functions/status"
	"postern.dev/postern/internal/preview"
)

func (c *cli) statusCommand() *cobra.Command {
	var query preview.Query
	command := &cobra.Command{
		Use:   "status [ID]",
		Short: "Report on one environment, or list them all",
		Long: `Report on one environment, object by object, or list them all.

It writes nothing, and exits with 0 whenever it could report, whatever the status.`,
		Example: `  postern status
  postern status --repo acme/shop --live
  postern status shop-12-5f3a9c -o json`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, arguments []string) error {
			caller, err := c.caller(command, "status")
			if err != nil {
				return err
			}
			if len(arguments) == 0 {
				return c.listEnvironments(command.Context(), caller, query)
			}
			answer, err := call[preview.Environment](command.Context(), caller, http.MethodGet, status.Path, about(arguments[0]))
			if err != nil {
				return err
			}
			return c.showEnvironment(answer)
		},
	}
	command.Flags().StringVar(&query.Repo, "repo", "", "list only this repository's, given as `OWNER/NAME`")
	command.Flags().StringVar(&query.Blueprint, "blueprint", "", "list only those of the blueprint with this `NAME`")
	command.Flags().BoolVar(&query.Live, "live", false, "leave out what is deleting or torn down")
	return settings(command, "cluster", "client", "ready-timeout", "stack-timeout", "status-max-age")
}

func (c *cli) listEnvironments(ctx context.Context, caller functions.Caller, query preview.Query) error {
	all := preview.Page{Items: []preview.Environment{}}
	for {
		page, err := call[preview.Page](ctx, caller, http.MethodGet, status.ListPath, functions.Request{Query: url.Values{
			"repo": {query.Repo}, "blueprint": {query.Blueprint}, "live": {strconv.FormatBool(query.Live)}, "continue": {query.Continue},
		}})
		if err != nil {
			return err
		}
		all.Items, all.Unreadable = append(all.Items, page.Items...), append(all.Unreadable, page.Unreadable...)
		if query.Continue = page.Continue; page.Continue == "" {
			break
		}
	}
	for _, problem := range all.Unreadable {
		c.note("warning: %s", problem)
	}
	return show(c, all, func(w io.Writer) error { return writeEnvironments(w, all.Items) })
}
