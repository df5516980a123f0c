package cli

import (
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
  postern status --limit 20
  postern status shop-12-5f3a9c -o json`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) == 0 {
				return c.listEnvironments(command, query)
			}
			_, err := callAndShow(c, command, route{"status", http.MethodGet, status.Path}, byID(args[0]), environmentText)
			return err
		},
	}
	command.Flags().StringVar(&query.Repo, "repo", "", "list only this repository's, given as `OWNER/NAME`")
	command.Flags().StringVar(&query.Blueprint, "blueprint", "", "list only those of the blueprint with this `NAME`")
	command.Flags().StringVar((*string)(&query.Status), "status", "", "list only those with this `STATUS`, such as failed")
	command.Flags().BoolVar(&query.Live, "live", false, "leave out what is deleting or torn down")
	command.Flags().IntVar(&query.Limit, "limit", 0, "list one page of at most `N`, up to 500, instead of all")
	command.Flags().StringVar(&query.Continue, "continue", "", "list from where an earlier page ended, given as its `TOKEN`")
	return settings(command, "cluster", "client", "ready-timeout", "stack-timeout", "status-max-age")
}

func (c *cli) listEnvironments(command *cobra.Command, filter preview.Query) error {
	caller, err := c.caller(command, "status")
	if err != nil {
		return err
	}

	query := url.Values{"repo": {filter.Repo}, "blueprint": {filter.Blueprint}, "live": {strconv.FormatBool(filter.Live)}}
	query.Set("status", string(filter.Status))
	query.Set("limit", strconv.Itoa(filter.Limit))
	query.Set("continue", filter.Continue)
	all := preview.Page{Items: []preview.Environment{}}
	for {
		page, err := call[preview.Page](command.Context(), caller, http.MethodGet, status.ListPath, functions.Request{Query: query})
		if err != nil {
			return err
		}
		all.Items = append(all.Items, page.Items...)
		all.Unreadable = append(all.Unreadable, page.Unreadable...)
		all.Continue = page.Continue
		c.progress.show("listing: %d environments", len(all.Items))
		if page.Continue == "" || filter.Limit > 0 {
			break
		}
		query.Set("continue", page.Continue)
	}

	for _, problem := range all.Unreadable {
		c.note("warning: %s", problem)
	}
	if all.Continue != "" {
		c.note("for the next page, add --continue %s", all.Continue)
	}
	return show(c, all, environmentsText(all.Items))
}
