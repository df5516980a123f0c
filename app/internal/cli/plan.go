package cli

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"postern.dev/postern/app/internal/wire"
	"postern.dev/postern/internal/config"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/preview/source"
	"postern.dev/postern/internal/preview/source/chartrepo"
	"postern.dev/postern/plan"
)

// anonymousKey identifies the environment of a plan that names no pull request.
const anonymousKey = "preview"

func (c *cli) planCommand() *cobra.Command {
	var o manifestOptions
	var showSecrets bool
	command := &cobra.Command{
		Use:   "plan",
		Short: "Print what an environment would consist of, with no cluster",
		Long: `Print the objects that an environment would get, in the order of writing, and what Postern changed in them.
No cluster is needed.

The same input gives the same output. The values of Secrets are hidden, and YAML leaves those Secrets out,
unless --show-secrets is given. No policy runs: for that, see 'postern check' and 'postern provision --dry-run'.`,
		Example: `  postern plan -f deploy/ --repo acme/shop --pr 12
  postern plan -f deploy/ --shared platform/ -o mermaid
  postern plan --blueprint shop --pr 12 --sha 8202758 -o json
  postern plan -f deploy/ --key demo -o yaml --show-secrets | kubectl apply --server-side -f -`,
		RunE: c.withRuntime(wire.Command, func(ctx context.Context, runtime *wire.Runtime, _ []string) error {
			planned, err := c.plan(ctx, runtime.Process, o, showSecrets)
			if err != nil {
				return err
			}
			if !showSecrets {
				planned = planned.Redacted()
			}
			return c.showPlan(planned)
		}),
	}
	o.addFlags(command)
	flags := command.Flags()
	flags.Lookup("blueprint").Usage = "the blueprint's `NAME`; without -f, its path is read from the working directory"
	flags.Lookup("key").Usage += "; with none of them, " + anonymousKey
	flags.BoolVar(&showSecrets, "show-secrets", false, "print the values of the manifests' Secrets")
	return settings(formats(command, "text", "json", "yaml", "mermaid"), "shared")
}

// plan adds none of Postern's own labels: what kubectl applies must not look
// like something that Postern made, or tick would remove it.
func (c *cli) plan(ctx context.Context, process *wire.Process, o manifestOptions, showSecrets bool) (*plan.Plan, error) {
	loaded := process.Config
	chosen, variables, err := o.match(loaded)
	if err != nil {
		return nil, err
	}
	variables.Secret = blueprint.HiddenSecret
	if showSecrets {
		variables.Secret = blueprint.Secrets{}.Value
	}

	reading := chosen.SourceOptions(variables)
	reading.Charts = &chartrepo.Fetcher{Secrets: process.Secrets}
	if len(o.paths) == 0 {
		o.paths = []string{cmp.Or(chosen.Path, ".")}
	}
	reading.Exclude = slices.Concat(o.exclude, reading.Exclude)
	objects, err := source.Read(ctx, o.paths, c.Stdin, reading)
	if err != nil {
		return nil, err
	}

	options := chosen.PlanOptions(variables)
	if len(chosen.Shared) > 0 {
		options.SharedNamespace = loaded.Name.RegistryNamespace()
		if options.Shared, err = source.Read(ctx, chosen.Shared, nil, source.Options{}); err != nil {
			return nil, err
		}
	}
	planned, err := plan.New(objects, options)
	if err != nil {
		return nil, err
	}
	for _, warning := range planned.Warnings {
		if !slices.Contains(planned.Changes, warning) {
			c.note("warning: %s", warning)
		}
	}
	return planned, c.checkTypes(planned.All())
}

// match finds the blueprint, and the variables that provision would give a new environment.
func (o manifestOptions) match(loaded *config.Config) (chosen blueprint.Blueprint, variables plan.Variables, err error) {
	if o.request.Repo == "" && o.request.PR == 0 {
		o.request.Key = cmp.Or(o.request.Key, anonymousKey)
	}
	if o.request.Vars, err = parseVars(o.vars); err != nil {
		return chosen, variables, err
	}
	chosen, identity, err := o.request.Match(loaded.AllBlueprints())
	if err != nil {
		return chosen, variables, err
	}
	namespace, err := chosen.NamespaceFor(identity)
	if err != nil {
		return chosen, variables, err
	}
	variables, err = chosen.Variables(identity, namespace)
	return chosen, variables, err
}

func (c *cli) showPlan(planned *plan.Plan) (err error) {
	var text []byte
	switch c.output {
	case "json":
		text, err = planned.JSON()
	case "yaml":
		text, err = planned.YAML()
		for _, declaration := range planned.All() {
			if declaration.Redacted {
				c.note("%s is left out; --show-secrets prints it", declaration.ID)
			}
		}
	case "mermaid":
		text = planned.Mermaid()
	default:
		text = []byte(printable(planText(planned)))
	}
	if err != nil {
		return err
	}
	return c.showBytes(text)
}

func planText(planned *plan.Plan) string {
	var rows [][]string
	for _, declaration := range planned.All() {
		earlier := slices.Clone(declaration.DependsOn)
		for _, id := range declaration.Follows {
			earlier = append(earlier, id+" (written)")
		}
		rows = append(rows, []string{declaration.ID, declaration.Origin.String(), strings.Join(earlier, ", ")})
	}
	for _, name := range planned.CopiedSecrets {
		rows = append(rows, []string{"Secret/" + name, "copied from Postern's namespace", ""})
	}

	var changes []string
	for _, change := range planned.Changes {
		changes = append(changes, change.String())
	}
	return paragraphs(table(rows, "ID", "FROM", "DEPENDS ON"), section("Changes:", changes))
}
