package cli

import (
	"context"
	"errors"
	"path"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"postern.dev/postern/app/internal/wire"
	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/match"
	"postern.dev/postern/internal/report"
	"postern.dev/postern/internal/source"
	"postern.dev/postern/plan"
	"postern.dev/postern/policies"
)

type checkFlags struct {
	files, exclude, inventory, variables []string
	namespace                            string
	failOnWarn                           bool
}

func (c *cli) checkCommand() *cobra.Command {
	var flags checkFlags
	command := &cobra.Command{
		Use:   "check -f PATH...",
		Short: "Mutate, then validate, manifests with no cluster",
		Long: `Judge manifests as admission would, with no cluster: the API's common defaults, the mutators, then the validators.
The Pod that each workload would create is judged too. No file is changed.

A PATH is a file, a folder, a kustomization, a Helm chart, or - for standard input.
The exit code is 1 if any object is denied.`,
		Example: `  postern check -f deploy/
  postern check -f deploy/ --policies builtin:restricted --policies builtin:harden
  helm template shop ./chart | postern check -f - --policies policies/
  postern check -f deploy/ -o sarif > postern.sarif`,
		RunE: func(command *cobra.Command, more []string) error {
			// A shell turns -f *.yaml into one flag and several arguments.
			if flags.files = append(flags.files, more...); len(flags.files) == 0 {
				return usageError(command, errors.New("name the manifests with -f PATH"))
			}
			if len(validation.IsDNS1123Label(flags.namespace)) > 0 {
				return fault.Invalid.Errorf("--namespace: %q is not a namespace's name", flags.namespace)
			}
			return c.check(command, flags)
		},
	}
	command.Flags().StringArrayVarP(&flags.files, "file", "f", nil, "each `PATH` to judge")
	command.Flags().StringArrayVar(&flags.exclude, "exclude", nil, "a `PATTERN` of files and folders to pass over")
	command.Flags().StringVarP(&flags.namespace, "namespace", "n", "default", "the `NAMESPACE` of objects that name none")
	command.Flags().StringArrayVar(&flags.inventory, "inventory", nil, "a `PATH` of Namespaces and other objects that policies may read, and do not judge")
	command.Flags().StringArrayVar(&flags.variables, "var", nil, "fill in {{ postern.KEY }}, as `KEY=VALUE`; with no --var, variables stay as text")
	command.Flags().BoolVar(&flags.failOnWarn, "fail-on-warn", false, "exit with 1 on a warning too")
	return withPolicies(c.formats(command, "text", "json", "sarif", "junit"))
}

func (c *cli) check(command *cobra.Command, flags checkFlags) error {
	ctx := command.Context()
	runtime, err := c.runtime(command, wire.Command)
	if err != nil {
		return err
	}
	evaluator, err := runtime.OfflineEvaluator(ctx)
	if err != nil {
		return err
	}
	if len(evaluator.Policies(ctx).Policies)+len(evaluator.Bindings(ctx)) == 0 {
		return fault.Invalid.Errorf("the sources hold no constraint and no package with deny, warn or patch, so everything would pass; to keep the default, add --policies %s", policies.DefaultSource)
	}
	objects, err := c.readManifests(ctx, flags.files, flags)
	if err != nil {
		return err
	}
	inventory, err := c.readManifests(ctx, flags.inventory, flags)
	if err != nil {
		return err
	}
	verdicts, err := evaluator.Check(ctx, contents(objects), admission.CheckOptions{Namespace: flags.namespace, Templates: true, Inventory: contents(inventory)})
	if err != nil {
		return err
	}

	writer := c.checkWriter(evaluator.Policies(ctx))
	var summary report.Summary
	for i, verdict := range verdicts {
		object, err := report.Describe(verdict, objects[i].Origin, evaluator.IgnoredNamespaces())
		if err != nil {
			return err
		}
		summary.Count(object)
		c.printed = true
		if err := writer.Add(object); err != nil {
			return err
		}
	}
	if err := writer.Finish(summary); err != nil {
		return err
	}
	if summary.Denied > 0 || flags.failOnWarn && summary.Warned > 0 {
		return errFailed
	}
	return nil
}

func (c *cli) checkWriter(set *policies.Set) report.Writer {
	switch c.output {
	case "json":
		return report.JSON(c.Stdout)
	case "sarif":
		return report.SARIF(c.Stdout, c.Version, set.Policies)
	case "junit":
		return report.JUnit(c.Stdout)
	default:
		return report.Text(printableWriter{c.Stdout})
	}
}

func (c *cli) readManifests(ctx context.Context, paths []string, flags checkFlags) ([]plan.Object, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	variables := plan.Variables{Values: map[string]string{}}
	for _, pair := range flags.variables {
		key, value, found := strings.Cut(pair, "=")
		if !found || key == "" {
			return nil, fault.Invalid.Errorf("--var: each must be KEY=VALUE")
		}
		variables.Values[key] = value
	}
	objects, err := source.Read(ctx, paths, c.Stdin, source.Options{Exclude: flags.exclude, Variables: variables})
	if err != nil {
		return nil, err
	}
	for i, object := range objects {
		if err := checkKind(object); err != nil {
			return nil, err
		}
		if len(flags.variables) == 0 {
			continue
		}
		if objects[i].Content, err = variables.Expand(object.Content); err != nil {
			return nil, fault.Invalid.Errorf("%s: %w", object.Origin, err)
		}
	}
	return objects, nil
}

// checkKind refuses a kind that no cluster could serve. No policy would match it, so it would pass.
func checkKind(object plan.Object) error {
	kind := (&unstructured.Unstructured{Object: object.Content}).GroupVersionKind()
	known, found := match.BuiltinResource(match.Plural(kind.Kind))
	meant, misplaced := match.Misplaced(kind.Group, kind.Kind)
	switch {
	case misplaced:
		return fault.Invalid.Errorf("%s: there is no %s in %s; did you mean %s?", object.Origin.At("apiVersion"), kind.Kind, object.Content["apiVersion"], path.Join(meant.Group, meant.Version))
	case found && known.Group == kind.Group && known.Kind != kind.Kind:
		return fault.Invalid.Errorf("%s: %q is not a kind; did you mean %s?", object.Origin.At("kind"), kind.Kind, known.Kind)
	case len(validation.IsDNS1035Label(strings.ToLower(kind.Kind))) > 0:
		return fault.Invalid.Errorf("%s: apiVersion %q and kind %q name no kind", object.Origin.At("kind"), object.Content["apiVersion"], object.Content["kind"])
	}
	return nil
}

func contents(objects []plan.Object) []map[string]any {
	all := make([]map[string]any, len(objects))
	for i, object := range objects {
		all[i] = object.Content
	}
	return all
}
