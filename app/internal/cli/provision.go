package cli

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"postern.dev/postern/app/internal/wire"
	"postern.dev/postern/functions"
	"postern.dev/postern/functions/provision"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/preview/source"
)

// manifestOptions say which manifests to plan, and for whom.
type manifestOptions struct {
	request              preview.Request
	paths, exclude, vars []string
}

func (o *manifestOptions) addFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringArrayVarP(&o.paths, "filename", "f", nil, "a file or folder of manifests, or - for standard input (`PATH`; may be repeated)")
	flags.StringArrayVar(&o.exclude, "exclude", nil, "pass over files and folders that match this `PATTERN`")
	flags.StringVar(&o.request.Blueprint, "blueprint", "", "the blueprint's `NAME`; without -f, its repository gives the manifests")
	flags.StringVar(&o.request.Repo, "repo", "", "the repository, as `OWNER/NAME`")
	flags.IntVar(&o.request.PR, "pr", 0, "the pull request's number `N`")
	flags.StringVar(&o.request.Key, "key", "", "a `KEY` that stands in for --repo and --pr")
	flags.StringVar(&o.request.SHA, "sha", "", "the commit's `SHA`")
	flags.StringVar(&o.request.Branch, "branch", "", "the branch's `NAME`")
	flags.StringArrayVar(&o.vars, "var", nil, "a variable for the manifests, as `NAME=VALUE`")
	command.MarkFlagsOneRequired("filename", "blueprint")
	command.Args = func(command *cobra.Command, more []string) error {
		if len(o.paths) == 0 {
			return cobra.NoArgs(command, more)
		}
		o.paths = append(o.paths, more...) // a shell turns -f *.yaml into one flag and several arguments
		return nil
	}
}

func (c *cli) provisionCommand() *cobra.Command {
	var o manifestOptions
	var wait waitOptions
	command := &cobra.Command{
		Use:   "provision",
		Short: "Give a pull request its own namespace, with the application in it",
		Long: `Give a pull request its own namespace, with the application in it, or update the one that it has.

The manifests are plain YAML or JSON, a kustomization or a Helm chart. The policies judge the whole set
before anything is written. Without --wait it returns as soon as it would have to wait for an object to be ready.
Another provision, or 'postern tick', then writes the rest.`,
		Example: `  postern provision -f deploy/ --repo acme/shop --pr 12 --sha 8202758 --wait
  postern provision -f deploy/ --repo acme/shop --pr 12 --dry-run
  postern provision --blueprint shop --pr 12 --gateway https://postern.example.com
  kustomize build overlays/preview | postern provision -f - --key demo --ttl 2h`,
		RunE: func(command *cobra.Command, _ []string) error { return c.provision(command, o, wait) },
	}
	o.addFlags(command)
	flags := command.Flags()
	flags.StringVar(&o.request.TTL, "ttl", "", "how long it lives, as a `DURATION` such as 36h; unless set, the blueprint's ttl")
	flags.StringArrayVar(&o.request.DependsOn, "depends-on", nil, "a pull request for the blueprint's links to lead to, as `OWNER/NAME#N`")
	flags.BoolVar(&o.request.Fork, "fork", false, "the commit is from a fork, so leave out the blueprint's copySecrets")
	flags.BoolVar(&o.request.UpdateSingletons, "update-singletons", false,
		"change a singleton, or another blueprint's definition, whose spec differs, instead of refusing")
	flags.BoolVar(&o.request.DryRun, "dry-run", false, "show what would be written as a diff, and write nothing")
	wait.addFlags(command, "wait until it is ready or has failed, and exit by the outcome")
	command.MarkFlagsMutuallyExclusive("dry-run", "wait")
	return settings(command, "cluster", "client", "environment", "policies")
}

func (c *cli) provision(command *cobra.Command, o manifestOptions, wait waitOptions) error {
	ctx := command.Context()
	runtime, err := c.runtime(command.Flags(), wire.Command)
	if err != nil {
		return err
	}
	for _, name := range []string{"shared", "policies"} {
		if runtime.Process.Config.Gateway != "" && command.Flags().Changed(name) {
			return fault.Invalid.Errorf(
				"--%s cannot go with --gateway: a gateway takes that from its own configuration, never from a request", name)
		}
	}

	if o.request.Vars, err = parseVars(o.vars); err != nil {
		return err
	}
	if len(o.paths) > 0 {
		if o.request.Upload, err = source.Collect(ctx, o.paths, c.Stdin, o.exclude); err != nil {
			return err
		}
	}
	body, err := json.Marshal(o.request)
	if err != nil {
		return err
	}

	caller, err := runtime.Caller(ctx, "provision", "status")
	if err != nil {
		return err
	}
	c.progress.show("planning and applying")
	answer, err := call[preview.Environment](ctx, caller, http.MethodPost, provision.Path, functions.Request{Body: body})
	if err != nil {
		return err
	}

	if c.output != "json" {
		c.notePlan(answer)
	}
	if answer.DryRun {
		return show(c, answer, changesText(answer))
	}
	return c.waitAndShow(ctx, caller, answer, wait, preview.Ready)
}

func parseVars(assignments []string) (map[string]string, error) {
	vars := map[string]string{}
	for _, assignment := range assignments {
		name, value, found := strings.Cut(assignment, "=")
		if !found {
			return nil, fault.Invalid.Errorf("--var: %.80q is not NAME=VALUE", assignment)
		}
		vars[name] = value
	}
	return vars, nil
}

func (c *cli) notePlan(e preview.Environment) {
	for _, rewrite := range e.Rewrites {
		c.note("rewrote %s", rewrite)
	}
	for _, finding := range e.Findings {
		c.note("warning: %s", finding)
	}
}

func changesText(e preview.Environment) string {
	var text strings.Builder
	counts := map[apply.Action]int{}
	for _, change := range e.Changes {
		counts[change.Action]++
		if change.Action != apply.Unchanged {
			fmt.Fprintf(&text, "# %s %s\n%s\n", change.Action, change.Ref, change.Diff)
		}
	}
	for _, warning := range e.Warnings {
		fmt.Fprintf(&text, "Warning: %s\n", oneLine(warning))
	}
	fmt.Fprintf(&text, "Dry run of %s in namespace %s: %d to create, %d to change, %d to replace, %d to prune, %d unchanged.\n",
		e.ID, e.Namespace, counts[apply.Created], counts[apply.Changed], counts[apply.Replaced], counts[apply.Pruned], counts[apply.Unchanged])
	return text.String()
}
