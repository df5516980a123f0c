package cli

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"postern.dev/postern/app/internal/wire"
	"postern.dev/postern/internal/admission/policytest"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/policies"
)

func (c *cli) testCommand() *cobra.Command {
	var pattern string
	var verbose bool
	command := &cobra.Command{
		Use:   "test PATH...",
		Short: "Run Rego unit tests, gator Suites and Kyverno tests",
		Long: `Run the Rego unit tests, the gator Suites and the kyverno-test.yaml files under each PATH.

All the Rego is compiled together, with its data files. Add builtin:baseline as a PATH if yours imports from it.
The last line is "N passed, N failed", and the exit code is 1 if any test failed.
It is 2 if a PATH holds a policy that Postern does not enforce.`,
		Example: `  postern test policies/
  postern test gatekeeper-library/library --run 'required-?labels' -v`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, paths []string) error {
			only, err := regexp.Compile(pattern)
			if err != nil {
				return fault.Invalid.Errorf("--run: %w", err)
			}
			runtime, err := c.runtime(command.Flags(), wire.Command)
			if err != nil {
				return err
			}
			loading := runtime.Process.Config.PolicyLoading
			chosen := policies.Settings{
				PreferCEL: loading.PreferCEL, InputShape: policies.InputShape(loading.InputShape), ConstraintOperations: loading.ConstraintOperations,
			}
			report, err := policytest.Run(command.Context(), paths, only, chosen)
			c.noteWarnings(report.Notices)
			if err != nil {
				return errors.Join(report.Notices.Err(), err)
			}
			return cmp.Or(show(c, report, testsText(report, verbose)), report.Notices.Err(), failedIf(report.Failed > 0))
		},
	}
	command.Flags().StringVar(&pattern, "run", "", "only the tests whose name matches this `REGEXP`")
	command.Flags().BoolVarP(&verbose, "verbose", "v", false, "also list the tests that pass, with their output")
	return settings(command, "prefer-cel", "policy-input-shape", "constraint-operations")
}

func testsText(report policytest.Report, verbose bool) string {
	var text strings.Builder
	for _, result := range report.Results {
		if result.Outcome == policytest.Pass && !verbose {
			continue
		}
		fmt.Fprintf(&text, "%s %s:%d: %s\n", strings.ToUpper(string(result.Outcome)), result.File, result.Line, result.Name)
		text.WriteString(indent("    ", result.Reason) + indent("    | ", result.Output...))
	}

	summary := fmt.Sprintf("%d passed, %d failed\n", report.Passed, report.Failed)
	if report.Skipped > 0 {
		summary = fmt.Sprintf("%d skipped\n%s", report.Skipped, summary)
	}
	return paragraphs(text.String(), summary)
}
