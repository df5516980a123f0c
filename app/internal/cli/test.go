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

type testFlags struct {
	pattern           string
	verbose, coverage bool
	minCoverage       float64
}

func (c *cli) testCommand() *cobra.Command {
	var flags testFlags
	command := &cobra.Command{
		Use:   "test PATH...",
		Short: "Run the tests of policies",
		Long: `Run the tests under each PATH: Postern's own (kind: Test), Rego's unit tests, gator's Suites and kyverno-test.yaml files.

All the Rego is compiled together, with its data files. Add builtin:baseline as a PATH if yours imports from it.
The last line is "N passed, N failed", and the exit code is 1 if any test failed.
It is 2 if a PATH holds a policy that Postern does not enforce.`,
		Example: `  postern test policies/
  postern test policies/ --min-coverage 90 -o junit > tests.xml
  postern test gatekeeper-library/library --run 'required-?labels' -v`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, paths []string) error {
			flags.coverage = flags.coverage || command.Flags().Changed("min-coverage")
			switch {
			case flags.coverage && flags.pattern != "":
				return usageError(command, errors.New("coverage is that of all the tests, so it does not go with --run"))
			case flags.minCoverage < 0 || flags.minCoverage > 100:
				return usageError(command, errors.New("--min-coverage must be from 0 to 100"))
			}
			return c.test(command, paths, flags)
		},
	}
	command.Flags().StringVar(&flags.pattern, "run", "", "only the tests whose name matches this `REGEXP`")
	command.Flags().BoolVarP(&flags.verbose, "verbose", "v", false, "also list the tests that pass, with their output")
	command.Flags().BoolVar(&flags.coverage, "coverage", false, "list the lines of the policies that no test reaches")
	command.Flags().Float64Var(&flags.minCoverage, "min-coverage", 0, "exit with 1 if the coverage is below this `PERCENT`")
	return settings(formats(command, "text", "json", "junit"), "prefer-cel", "policy-input-shape", "constraint-operations")
}

func (c *cli) test(command *cobra.Command, paths []string, flags testFlags) error {
	only, err := regexp.Compile(flags.pattern)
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
	c.progress.show("testing")
	options := policytest.Options{Only: only, Settings: chosen, Coverage: flags.coverage, Progress: func(passed, failed int) {
		c.progress.show("testing: %d passed, %d failed", passed, failed)
	}}
	report, err := policytest.Run(command.Context(), paths, options)
	c.progress.end()
	c.noteWarnings(report.Notices)
	if err != nil {
		return errors.Join(report.Notices.Err(), err)
	}

	if c.output == "junit" {
		_, _ = fmt.Fprint(c.Stderr, coverageText(report.Coverage)) // the XML has no place for it
		err = report.WriteJUnit(c.Stdout)
	} else {
		err = show(c, report, testsText(report, flags.verbose))
	}
	tooLow := flags.coverage && report.Coverage.Percent < flags.minCoverage
	if tooLow {
		c.note("The coverage of %g%% is below %g%%.", report.Coverage.Percent, flags.minCoverage)
	}
	return cmp.Or(err, report.Notices.Err(), failedIf(report.Failed > 0 || tooLow))
}

func coverageText(coverage *policytest.Coverage) string {
	if coverage == nil {
		return ""
	}
	row := func(name string, count policytest.Count, uncovered string) []string {
		return []string{name, fmt.Sprintf("%d/%d", count.Covered, count.Lines), fmt.Sprintf("%g%%", count.Percent), uncovered}
	}
	var rows [][]string
	for _, file := range coverage.Files {
		rows = append(rows, row(file.File, file.Count, file.UncoveredText()))
	}
	return table(append(rows, row("total", coverage.Count, "")), "FILE", "LINES", "COVERAGE", "NOT COVERED")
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
	return paragraphs(text.String(), coverageText(report.Coverage), summary)
}
