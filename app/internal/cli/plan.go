package cli

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"postern.dev/postern/internal/blueprint"
	"postern.dev/postern/internal/config"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/source"
	"postern.dev/postern/plan"
)

// anonymousKey identifies the environment of a plan that names no pull request.
const anonymousKey = "preview"

type planOptions struct {
	request             blueprint.Request
	paths, exclude, set []string
	showSecrets         bool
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
		Args: cobra.NoArgs,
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
	flags := command.Flags()
	flags.StringArrayVarP(&o.paths, "filename", "f", nil, "a file or folder of manifests, or - for standard input (`PATH`; may be repeated)")
	flags.StringArrayVar(&o.exclude, "exclude", nil, "pass over files and folders that match this `PATTERN`")
	flags.StringVar(&o.request.Blueprint, "blueprint", "", "the blueprint's `NAME`; without -f, its path is read from the working directory")
	flags.StringVar(&o.request.Repo, "repo", "", "the repository, as `OWNER/NAME`")
	flags.IntVar(&o.request.PR, "pr", 0, "the pull request's number `N`")
	flags.StringVar(&o.request.Key, "key", "", "a `KEY` that stands in for --repo and --pr; with none of them, "+anonymousKey)
	flags.StringVar(&o.request.SHA, "sha", "", "the commit's `SHA`")
	flags.StringVar(&o.request.Branch, "branch", "", "the branch's `NAME`")
	flags.StringArrayVar(&o.set, "var", nil, "a variable for the manifests, as `NAME=VALUE`")
	flags.BoolVar(&o.showSecrets, "show-secrets", false, "print the values of the manifests' Secrets")
	command.MarkFlagsOneRequired("filename", "blueprint")
	return []*cobra.Command{settings(c.formats(command, "text", "json", "yaml", "mermaid"), "shared")}
}

// plan adds none of Postern's own labels: what kubectl applies must not look
// like something that Postern made, or tick would remove it.
func (c *cli) plan(ctx context.Context, loaded *config.Config, o planOptions) (*plan.Plan, error) {
	recipe, found := loaded.AllBlueprints()[o.request.Blueprint]
	if !found {
		return nil, fault.Invalid.Errorf("there is no blueprint %.80q in the configuration", o.request.Blueprint)
	}
	variables, err := o.variables(recipe)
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
	return plan.New(objects, options)
}

func (o planOptions) variables(recipe blueprint.Blueprint) (_ plan.Variables, err error) {
	request := o.request
	if request.Repo == "" && request.PR == 0 {
		request.Key = cmp.Or(request.Key, anonymousKey)
	}
	if request.Repo != "" && recipe.Repo != "" && !strings.EqualFold(request.Repo, recipe.Repo) {
		return plan.Variables{}, fault.Invalid.Errorf("the blueprint is for %s, not %.80q", recipe.Repo, request.Repo)
	}
	request.Repo = cmp.Or(recipe.Repo, request.Repo)
	if request.Vars, err = parseVars(o.set); err != nil {
		return plan.Variables{}, err
	}
	if err := request.Validate(); err != nil {
		return plan.Variables{}, err
	}
	namespace, err := recipe.NamespaceFor(request)
	if err != nil {
		return plan.Variables{}, err
	}
	return recipe.Variables(request, namespace)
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
