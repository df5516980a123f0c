// Package policytest runs the tests that users write for their policies: Postern's Tests, Rego unit tests, gator's
// Suites and Kyverno's Tests. Start at [Run]. cases.go reads a Test and suite.go a Suite; cases_run.go and runner.go run them.
package policytest

import (
	"context"
	"errors"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/bundle"
	"postern.dev/postern/policies/load"
)

// An Outcome is how one test ended.
type Outcome string

// The outcomes.
const (
	Pass Outcome = "pass"
	Fail Outcome = "fail"
	Skip Outcome = "skip"
)

// A TestResult is the result of one Rego test rule, or of one case of a suite.
type TestResult struct {
	Name    string  `json:"name"`
	File    string  `json:"file"`
	Line    int     `json:"line"`
	Outcome Outcome `json:"outcome"`
	// Reason says why the test failed, or why one of Kyverno's was skipped.
	Reason string `json:"reason,omitempty"`
	// Output is what a Rego test printed, the violations that a Suite's case found, or the explanation of a Test's.
	Output []string `json:"output,omitempty"`
}

// A Report is every result: the Rego tests', then those of the files of cases.
type Report struct {
	Results []TestResult `json:"results"`
	Passed  int          `json:"passed"`
	Failed  int          `json:"failed"`
	Skipped int          `json:"skipped"`
	// Notices are what loading the policies found.
	Notices policies.Notices `json:"notices,omitempty"`
	// Coverage is there if it was asked for.
	Coverage *Coverage `json:"coverage,omitempty"`

	progress func(passed, failed int)
}

// Options shape a run.
type Options struct {
	// Only picks tests by name. It is required.
	Only     *regexp.Regexp
	Settings policies.Settings
	Coverage bool
	// Progress, if set, is called after each test.
	Progress func(passed, failed int)
}

// add records a test, which failed if there is an error.
func (r *Report) add(result TestResult, skipped bool, err error) {
	switch {
	case skipped:
		result.Outcome = Skip
		r.Skipped++
	case err != nil:
		result.Outcome = Fail
		result.Reason = err.Error()
		r.Failed++
	default:
		result.Outcome = Pass
		r.Passed++
	}
	r.Results = append(r.Results, result)
	if r.progress != nil {
		r.progress(r.Passed, r.Failed)
	}
}

// dropNoticesOf is for the files that tests give to policies as objects. One may be a policy itself, and is not meant to be enforced.
func (r *Report) dropNoticesOf(fixtures []string) {
	r.Notices = slices.DeleteFunc(r.Notices, func(notice policies.Notice) bool {
		return slices.Contains(fixtures, filepath.Clean(notice.File))
	})
}

// Run runs the tests under paths. Finding none is an error, so that a wrong path cannot pass.
func Run(ctx context.Context, paths []string, options Options) (Report, error) {
	sources := map[string]bundle.Files{}
	for _, name := range paths {
		name = strings.TrimSuffix(name, "/...") // gator's way to ask for subfolders, which are always searched here
		var err error
		if sources[name], err = bundle.ReadLocal(name); err != nil {
			return Report{}, err
		}
	}

	reached := policies.NewCoverage()
	if options.Coverage {
		ctx = policies.WithTrace(ctx, &policies.Trace{Coverage: reached})
	}
	report := Report{progress: options.Progress}
	if err := report.addAll(ctx, sources, options); err != nil {
		return Report{}, err
	}
	if options.Coverage {
		report.Coverage = summarize(reached, paths)
	}

	switch only := options.Only; {
	case len(report.Results) > 0:
		return report, nil
	case only.String() != "":
		return report, fault.Invalid.Errorf("no test in %s matches %q", strings.Join(paths, ", "), only)
	}
	return report, fault.Invalid.Errorf(
		"no tests in %s: a test is a Rego rule named test_*, a kyverno-test.yaml, a Suite of %s, or a Test of %s",
		strings.Join(paths, ", "), suiteAPIVersion, testAPIVersion)
}

func (r *Report) addAll(ctx context.Context, sources map[string]bundle.Files, options Options) error {
	tests, testsErr := find(sources, testGroupName, parseChainTests)
	suites, suitesErr := find(sources, suiteGroupName, parseSuites)
	if err := errors.Join(testsErr, suitesErr); err != nil {
		return err
	}
	found := load.Inspect(sources, options.Settings)
	r.Notices = found.Notices
	declare(ctx, found) // a policy that no test names is not covered

	if err := r.addUnitTests(ctx, sources, options.Only, options.Settings); err != nil {
		return err
	}
	for _, test := range tests {
		r.dropNoticesOf(test.fixtures())
		if ctx.Err() == nil {
			r.addChainTest(ctx, test, options)
		}
	}
	for _, suite := range suites {
		r.dropNoticesOf(suite.fixtures())
		if ctx.Err() == nil {
			r.addSuite(ctx, suite, options.Only, options.Settings)
		}
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return r.addKyvernoSuites(ctx, slices.Sorted(maps.Keys(sources)), options.Only)
}

func (r *Report) addUnitTests(ctx context.Context, sources map[string]bundle.Files, only *regexp.Regexp, settings policies.Settings) error {
	// With no test in it, the Rego may be only the sources of suites' templates, which need not compile together.
	if !mentionsRegoTests(sources) {
		return nil
	}
	results, err := load.RunUnitTests(ctx, sources, only, settings)
	for _, unit := range results {
		result := TestResult{Name: unit.Name, File: unit.File, Line: unit.Line}
		if unit.Output != "" {
			result.Output = strings.Split(strings.TrimSuffix(unit.Output, "\n"), "\n")
		}
		r.add(result, unit.Skipped, unit.Err)
	}
	return err
}

func mentionsRegoTests(sources map[string]bundle.Files) bool {
	for _, files := range sources {
		for name, content := range files {
			if isRego(name) && mentions(name, content, regoTestName) {
				return true
			}
		}
	}
	return false
}

func isRego(name string) bool { return strings.EqualFold(path.Ext(name), ".rego") }

var (
	regoTestName   = regexp.MustCompile(`\b(todo_)?test_`)
	suiteGroupName = regexp.MustCompile(regexp.QuoteMeta(suiteGroup))
	testGroupName  = regexp.MustCompile(regexp.QuoteMeta(testGroup))
)

func mentions(name string, content []byte, word *regexp.Regexp) bool {
	if text, err := document.Text(name, content); err == nil {
		content = text
	}
	return word.Match(content)
}

// find parses only the files that mention an API group, since a fixture may be broken on purpose.
func find[T any](sources map[string]bundle.Files, group *regexp.Regexp, parse func(file string, content []byte) ([]T, error)) ([]T, error) {
	candidates := map[string][]byte{}
	for source, files := range sources {
		info, err := os.Stat(source)
		for name, content := range files {
			switch {
			case isRego(name), bundle.IsOutside(name), !mentions(name, content, group):
			case err == nil && info.IsDir():
				candidates[filepath.Join(source, name)] = content
			case name == filepath.Base(source):
				candidates[filepath.Clean(source)] = content
			default:
				return nil, fault.Invalid.Errorf("%s: unpack it to run the suite in %s", source, name)
			}
		}
	}

	var suites []T
	var errs []error
	for _, file := range slices.Sorted(maps.Keys(candidates)) {
		found, err := parse(file, candidates[file])
		suites = append(suites, found...)
		errs = append(errs, err)
	}
	return suites, errors.Join(errs...)
}
