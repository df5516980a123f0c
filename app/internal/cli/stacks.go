package cli

import (
	"cmp"
	"net/http"
	"net/url"
	"strconv"

	"github.com/spf13/cobra"

	"postern.dev/postern/functions"
	"postern.dev/postern/functions/status"
	"postern.dev/postern/functions/teardown"
	"postern.dev/postern/internal/preview"
)

func (c *cli) stacksCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "stacks",
		Short: "List the objects that environments share",
		Long: `List the objects that environments share, which come from the setting shared. A definition is a CRD or a kro
ResourceGraphDefinition. A singleton is any other shared object, such as one database for all environments.`,
		Example: `  postern stacks
  postern stacks remove ResourceGraphDefinition/webapp.kro.run`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			_, err := callAndShow(c, command, route{"status", http.MethodGet, status.StacksPath}, functions.Request{}, stacksText)
			return err
		},
	}
	command.AddCommand(c.stacksRemoveCommand())
	return settings(command, "cluster", "client", "stack-timeout")
}

func stacksText(stacks status.Stacks) string {
	var rows [][]string
	for _, s := range stacks.Items {
		instances := ""
		if s.Instances != nil {
			instances = strconv.Itoa(*s.Instances)
		}
		rows = append(rows, []string{s.Name, s.Cluster, s.Role, instances, strconv.Itoa(s.Environments), s.Health, s.Reason})
	}
	return cmp.Or(table(rows, "NAME", "CLUSTER", "ROLE", "INSTANCES", "ENVIRONMENTS", "HEALTH", "REASON"), "No definitions or singletons.\n")
}

func (c *cli) stacksRemoveCommand() *cobra.Command {
	var cluster string
	command := &cobra.Command{
		Use:   "remove NAME",
		Short: "Remove a shared object that nothing uses",
		Long: `Remove a shared object, by the name that 'postern stacks' shows.

It must be one that Postern made, with no live environment and no other shared object depending on it,
and for a definition, with no instance anywhere in the cluster.`,
		Example: `  postern stacks remove ResourceGraphDefinition/webapp.kro.run
  postern stacks remove database --cluster staging`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			request := functions.Request{Query: url.Values{"name": args, "cluster": {cluster}}}
			_, err := callAndShow(c, command, route{"teardown", http.MethodDelete, teardown.StacksPath}, request, removalText)
			return err
		},
	}
	command.Flags().StringVar(&cluster, "cluster", "", "the `NAME` of its cluster, as under clusters in postern.yaml")
	return settings(command, "cluster", "client")
}

func removalText(removal teardown.Removal) string {
	if removal.Status == preview.Deleting {
		return removal.Name + " is being removed; tick finishes once its finalizers have run.\n"
	}
	return removal.Name + " is removed.\n"
}
