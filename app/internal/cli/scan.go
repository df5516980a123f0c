package cli

import (
	"cmp"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"postern.dev/postern/app/internal/wire"
	"postern.dev/postern/internal/admission/audit"
	"postern.dev/postern/internal/admission/report"
	"postern.dev/postern/internal/fault"
)

func (c *cli) scanCommand() *cobra.Command {
	var job audit.Scan
	command := &cobra.Command{
		Use:   "scan",
		Short: "Check what is already in the cluster against the policies",
		Long: `Validate the objects in the cluster as if each were created now. Nothing is changed.

Only the kinds that some policy matches are read, a page at a time.
The exit code is 1 if any object would be denied, 2 if part of the policies is not enforced, and 3 if some kind could not be read.`,
		Example: `  postern scan --policies builtin:restricted
  postern scan -n shop --skip-owned -o json
  postern scan -o policyreport | kubectl apply --server-side -f -`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if job.PageSize < 1 {
				return usageError(command, errors.New("--page-size must be at least 1"))
			}
			return c.scan(command, job)
		},
	}
	flags := command.Flags()
	flags.StringSliceVarP(&job.Namespaces, "namespace", "n", nil, "only the objects in each `NAMESPACE`")
	flags.StringSliceVar(&job.Kinds, "kind", nil, "only each `KIND`, such as Pod or deployments.apps")
	flags.StringVarP(&job.Selector, "selector", "l", "", "only the objects whose labels match this `SELECTOR`")
	flags.BoolVar(&job.SkipOwned, "skip-owned", false, "leave out what a controller made, such as a Deployment's Pods")
	flags.IntVar(&job.PageSize, "page-size", audit.DefaultPageSize, "hold `N` objects in memory at once")
	return withPolicies(settings(formats(command, "text", "json", "sarif", "policyreport"), "kubeconfig", "context"))
}

func (c *cli) scan(command *cobra.Command, job audit.Scan) error {
	ctx := command.Context()
	runtime, err := c.runtime(command.Flags(), wire.Command)
	if err != nil {
		return err
	}
	runtime.Process.Notify = c.noteWarnings
	if job.Evaluator, err = runtime.Admission.Evaluator(ctx); err != nil {
		return err
	}
	if job.Kube, err = runtime.Connections.Kube(ctx); err != nil {
		return err
	}

	writer := c.reportWriter(c.Stdout, runtime.Process, job.Evaluator.Policies(ctx))
	c.progress.show("scanning")
	job.Progress = func(at audit.Progress) {
		c.progress.show("scanning %s (kind %d of %d): %d judged, %d denied", at.Kind, at.Step, at.Steps, at.Summary.Objects, at.Summary.Denied)
	}
	summary, err := job.Run(ctx, func(object report.Object) error {
		c.printed = true
		return writer.Add(object)
	})
	c.progress.end()
	if err != nil {
		return err
	}

	c.printed = true
	summary.Notices = job.Evaluator.Policies(ctx).Notices
	if err := writer.Finish(summary); err != nil {
		return err
	}
	if len(summary.Unread) > 0 {
		c.noteAll(summary.Notices.Unenforced())
		return fault.Unavailable.Errorf("the scan is not complete:\n  %s", strings.Join(summary.Unread, "\n  "))
	}
	return cmp.Or(summary.Notices.Err(), failedIf(summary.Denied > 0))
}
