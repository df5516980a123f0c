package cli

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"postern.dev/postern/internal/config"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/preview/source"
	"postern.dev/postern/plan"
)

// anonymousKey identifies the environment of a plan that names no pull request.
const anonymousKey = "preview"

type planOptions struct {
	manifestOptions
	showSecrets bool
}

func (c *cli) planCommands() []*cobra.Command {
	var o planOptions
	command := &cobra.Command{
		Use:   "plan",
		Short: "Print what an environment would consist of, with no cluster",
		Long: `Print the ordered declarations of an environment, and what planning changed in them, with no cluster.

The same input gives the same output. The values of Secrets are hidden, and YAML leaves those Secrets out,
unless --show-secrets is given. No policy runs: for that, see 'postern check' and 'postern provision --dry-run'.`,
		Example: `  postern plan -f deploy/ --repo acme/shop --pr 12
  postern plan -f deploy/ --shared platform/ -o mermaid
  postern plan --blueprint shop --pr 12 --sha 8202758 -o json
  postern plan -f deploy/ --key demo -o yaml --show-secrets | kubectl apply --server-side -f -`,
		RunE: func(command *cobra.Command, _ []string) error {
			loaded, err := c.config(command)
			if err != nil {
				return err
			}
			planned, err := c.plan(command.Context(), loaded, o)
			if err != nil {
				return err
			}
			if !o.showSecrets {
				planned = planned.Redacted()
			}
			return c.showPlan(planned)
		},
	}
	o.addFlags(command)
	flags := command.Flags()
	flags.Lookup("blueprint").Usage = "the blueprint's `NAME`; without -f, its path is read from the working directory"
	flags.Lookup("key").Usage += "; with none of them, " + anonymousKey
	flags.BoolVar(&o.showSecrets, "show-secrets", false, "print the values of the manifests' Secrets")
	return []*cobra.Command{settings(c.formats(command, "text", "json", "yaml", "mermaid"), "shared")}
}

// plan adds none of Postern's own labels: what kubectl applies must not look
// like something that Postern made, or tick would remove it.
func (c *cli) plan(ctx context.Context, loaded *config.Config, o planOptions) (*plan.Plan, error) {
	recipe, variables, err := o.match(loaded)
	if err != nil {
		return nil, err
	}
	reading := recipe.SourceOptions(variables)
	if len(o.paths) == 0 {
		o.paths = []string{cmp.Or(recipe.Path, ".")}
	}
	reading.Exclude = slices.Concat(o.exclude, reading.Exclude)
	objects, err := source.Read(ctx, o.paths, c.Stdin, reading)
	if err != nil {
		return nil, err
	}
	options := recipe.PlanOptions(variables)
	if len(recipe.Shared) > 0 {
		options.SharedNamespace = loaded.Name.RegistryNamespace()
		if options.Shared, err = source.Read(ctx, recipe.Shared, nil, source.Options{}); err != nil {
			return nil, err
		}
	}
	planned, err := plan.New(objects, options)
	if err != nil {
		return nil, err
	}
	return planned, c.checkTypes(planned.All())
}

// match finds the blueprint, and the variables that provision would give a new environment.
func (o planOptions) match(loaded *config.Config) (recipe blueprint.Blueprint, variables plan.Variables, err error) {
	if o.request.Repo == "" && o.request.PR == 0 {
		o.request.Key = cmp.Or(o.request.Key, anonymousKey)
	}
	if o.request.Vars, err = parseVars(o.set); err != nil {
		return recipe, variables, err
	}
	recipe, identity, err := o.request.Match(loaded.AllBlueprints())
	if err != nil {
		return recipe, variables, err
	}
	namespace, err := recipe.NamespaceFor(identity)
	if err == nil {
		variables, err = recipe.Variables(identity, namespace)
	}
	return recipe, variables, err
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
		return writePlan(c.Stdout, planned)
	}
	if err != nil {
		return err
	}
	c.printed = true
	_, err = c.Stdout.Write(text)
	return err
}

func writePlan(w io.Writer, planned *plan.Plan) error {
	var rows [][]string
	for _, declaration := range planned.All() {
		rows = append(rows, []string{declaration.ID, declaration.Origin.String(), strings.Join(declaration.DependsOn, ", ")})
	}
	for _, name := range planned.CopiedSecrets {
		rows = append(rows, []string{"Secret/" + name, "copied from Postern's namespace", ""})
	}
	if err := writeTable(w, []string{"ID", "FROM", "DEPENDS ON"}, rows); err != nil || len(planned.Changes) == 0 {
		return err
	}
	var changes strings.Builder
	for _, change := range planned.Changes {
		changes.WriteString("  " + change.String() + "\n")
	}
	_, err := io.WriteString(w, "\nChanges:\n"+printable(changes.String()))
	return err
}
