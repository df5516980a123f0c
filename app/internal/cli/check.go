package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"postern.dev/postern/app/internal/wire"
	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/admission/report"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/typecheck"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/bundle"
)

type checkFlags struct {
	files, exclude, inventory, variables []string
	groups                               []string
	user, namespace                      string
	failOnWarn, combine, explains        bool
	explain                              admission.ExplainOptions
}

func (c *cli) checkCommand() *cobra.Command {
	var flags checkFlags
	command := &cobra.Command{
		Use:   "check -f PATH...",
		Short: "Check manifests against the policies, with no cluster",
		Long: `Check manifests against the policies, with no cluster. As at admission, each object gets the API's common defaults,
is mutated, and is then validated. The Pod that each workload would create is checked too. No file is changed.

A PATH is a file, a folder, a kustomization, a Helm chart, or - for standard input.
The exit code is 1 if any object is denied.`,
		Example: `  postern check -f deploy/
  postern check -f deploy/ --policies builtin:restricted --policies builtin:harden
  helm template shop ./chart | postern check -f - --policies policies/
  postern check -f deploy/web.yaml --explain
  postern check -f deploy/ -o sarif > postern.sarif`,
		RunE: func(command *cobra.Command, more []string) error {
			// A shell turns -f *.yaml into one flag and several arguments.
			flags.files = append(flags.files, more...)
			if len(flags.files) == 0 {
				return usageError(command, errors.New("name the manifests with -f PATH"))
			}
			if len(validation.IsDNS1123Label(flags.namespace)) > 0 {
				return fault.Invalid.Errorf("--namespace: %q is not a namespace's name", flags.namespace)
			}
			flags.explains = flags.explains || asksToExplain(flags.explain)
			if flags.explains && c.output == "sarif" {
				return usageError(command, errors.New("SARIF has no place for an explanation: use -o text, json or junit"))
			}
			return c.check(command, flags)
		},
	}
	command.Flags().StringArrayVarP(&flags.files, "filename", "f", nil, "each `PATH` to judge")
	command.Flags().StringArrayVar(&flags.exclude, "exclude", nil, "a `PATTERN` of files and folders to pass over")
	command.Flags().StringVarP(&flags.namespace, "namespace", "n", "default", "the `NAMESPACE` of objects that name none")
	command.Flags().StringArrayVar(&flags.inventory, "inventory", nil,
		"a `PATH` of Namespaces and other objects that policies may read, but that are not checked")
	command.Flags().StringArrayVar(&flags.variables, "var", nil,
		"fill in {{ postern.KEY }}, as `KEY=VALUE`; with no --var, variables stay as text")
	command.Flags().StringVar(&flags.user, "as", "", "the `USER` who creates the objects; unless set, postern:check")
	command.Flags().StringArrayVar(&flags.groups, "as-group", nil, "each `GROUP` of that user")
	command.Flags().BoolVar(&flags.failOnWarn, "fail-on-warn", false, "exit with 1 on a warning too")
	command.Flags().BoolVar(&flags.combine, "combine", false, "give all objects at once to Rego that was written for conftest --combine")
	command.Flags().BoolVar(&flags.explains, "explain", false, "say why each policy did or did not act")
	addExplainFlags(command, &flags.explain)
	return withPolicies(formats(command, "text", "json", "sarif", "junit"))
}

func (c *cli) check(command *cobra.Command, flags checkFlags) error {
	ctx := command.Context()
	runtime, err := c.runtime(command.Flags(), wire.Command)
	if err != nil {
		return err
	}
	runtime.Process.Notify = c.noteWarnings
	if flags.combine {
		runtime.Process.Config.PolicyLoading.InputShape = string(policies.CombinedInput)
	}
	c.progress.show("loading the policies")
	evaluator, err := runtime.Admission.OfflineEvaluator(ctx)
	if err != nil {
		return err
	}
	if err := evaluator.Policies(ctx).Notices.Err(); err != nil {
		return err
	}
	if len(evaluator.Policies(ctx).Policies)+len(evaluator.Bindings(ctx)) == 0 {
		return fault.Invalid.Errorf("the sources hold no policy that is in force, so everything would pass; "+
			"to keep the default, add --policies %s", bundle.DefaultSource)
	}

	if err := checkExplained(ctx, evaluator, flags.explain); err != nil {
		return err
	}

	validate := (*typecheck.Survey).Manifests
	if evaluator.JudgesOnlyAsWritten(ctx) {
		validate = (*typecheck.Survey).Warnings
	}
	objects, err := c.readManifests(ctx, flags.files, flags, validate)
	if err != nil {
		return err
	}
	inventory, err := c.readManifests(ctx, flags.inventory, flags, (*typecheck.Survey).Identities)
	if err != nil {
		return err
	}
	options := admission.CheckOptions{
		Namespace: flags.namespace, Templates: true, Inventory: inventory.contents(), User: flags.user, Groups: flags.groups,
	}
	if flags.explains {
		options.Explain = &flags.explain
	}

	// The report is held back, so that an object that cannot be judged leaves an error and not half a report.
	var text bytes.Buffer
	writer := c.reportWriter(&text, runtime.Process, evaluator.Policies(ctx))
	summary := report.Summary{Notices: evaluator.Policies(ctx).Notices}
	add := func(object report.Object) error {
		summary.Count(object)
		c.progress.show("checking: %d of %d objects, %d denied", summary.Objects, len(objects), summary.Denied)
		return writer.Add(object)
	}
	err = judgeEach(ctx, evaluator, objects, options, add)
	if err == nil && flags.combine {
		err = judgeCombined(ctx, evaluator, objects, options, add)
	}
	if err := cmp.Or(err, writer.Finish(summary)); err != nil {
		return err
	}
	return cmp.Or(c.showBytes(text.Bytes()), failedIf(summary.Denied > 0 || flags.failOnWarn && summary.Warned > 0))
}

func judgeCombined(
	ctx context.Context, evaluator *admission.Evaluator, objects manifests, options admission.CheckOptions, add func(report.Object) error,
) error {
	verdict, err := evaluator.CheckCombined(ctx, objects.contents(), objects.files(), options)
	if err != nil {
		return err
	}
	// A report needs a place for each finding, and these have none of their own.
	object, err := report.Describe(verdict, objects[0].origin, evaluator.IgnoredNamespaces())
	if err != nil {
		return err
	}
	return add(object)
}

// reportWriter is for check and scan, which each take some of these formats.
func (c *cli) reportWriter(out io.Writer, process *wire.Process, set *policies.Set) report.Writer {
	switch c.output {
	case "json":
		return report.JSON(out)
	case "sarif":
		return report.SARIF(out, c.Version, set.Policies)
	case "junit":
		return report.JUnit(out)
	case "policyreport":
		return report.PolicyReports(out, process.Config.Name, set.Policies, process.Now())
	default:
		return report.Text(printableWriter{out})
	}
}
