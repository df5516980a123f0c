package cli

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/spf13/cobra"

	"postern.dev/postern/functions"
	"postern.dev/postern/functions/status"
	"postern.dev/postern/functions/teardown"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/stack"
)

func (c *cli) stacksCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "stacks",
		Short: "List the definitions and singletons that environments share",
		Example: `  postern stacks
  postern stacks remove ResourceGraphDefinition/webapp.kro.run`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			caller, err := c.caller(command, "status")
			if err != nil {
				return err
			}
			stacks, err := call[status.Stacks](command.Context(), caller, http.MethodGet, status.StacksPath, functions.Request{})
			if err != nil {
				return err
			}
			return show(c, stacks, func(w io.Writer) error { return writeStacks(w, stacks.Items) })
		},
	}
	command.AddCommand(c.stacksRemoveCommand())
	return settings(command, "cluster", "client", "stack-timeout")
}

func writeStacks(w io.Writer, summaries []stack.Summary) error {
	if len(summaries) == 0 {
		_, err := fmt.Fprintln(w, "No definitions or singletons.")
		return err
	}
	var rows [][]string
	for _, s := range summaries {
		instances := ""
		if s.Instances != nil {
			instances = strconv.Itoa(*s.Instances)
		}
		rows = append(rows, []string{s.Name, s.Cluster, s.Role, instances, strconv.Itoa(s.Environments), s.Health, s.Reason})
	}
	return writeTable(w, []string{"NAME", "CLUSTER", "ROLE", "INSTANCES", "ENVIRONMENTS", "HEALTH", "REASON"}, rows)
}

func (c *cli) stacksRemoveCommand() *cobra.Command {
	var cluster string
	command := &cobra.Command{
		Use:   "remove NAME",
		Short: "Remove a definition or a singleton that nothing uses",
		Long: `Remove a definition or a singleton, by the name that 'postern stacks' shows.

It must be one that Postern made, with no live environment and no other shared object standing on it,
and for a definition, with no instance anywhere in the cluster.`,
		Example: `  postern stacks remove ResourceGraphDefinition/webapp.kro.run
  postern stacks remove database --cluster staging`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, arguments []string) error {
			caller, err := c.caller(command, "teardown")
			if err != nil {
				return err
			}
			request := functions.Request{Query: url.Values{"name": arguments, "cluster": {cluster}}}
			removal, err := call[teardown.Removal](command.Context(), caller, http.MethodDelete, teardown.StacksPath, request)
			if err != nil {
				return err
			}
			return show(c, removal, func(w io.Writer) error {
				outcome := "is removed"
				if removal.Status == preview.Deleting {
					outcome = "is being removed; tick finishes once its finalizers have run"
				}
				_, err := fmt.Fprintln(w, printable(removal.Name), outcome+".")
				return err
			})
		},
	}
	command.Flags().StringVar(&cluster, "cluster", "", "the `NAME` of the entry of clusters that it is in")
	return settings(command, "cluster", "client")
}
