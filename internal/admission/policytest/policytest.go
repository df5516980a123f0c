// Package policytest runs the tests that users write for their policies: Rego unit tests, gator's Suites and Kyverno's Tests.
// Start at [Run]. suite.go reads a Suite, and runner.go runs its cases.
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
	// Output is what a Rego test printed, or the violations that a case found.
	Output []string `json:"output,omitempty"`
}

// A Report is every result: the Rego tests', then the suites'.
type Report struct {
	Results []TestResult `json:"results"`
	Passed  int          `json:"passed"`
	Failed  int          `json:"failed"`
	Skipped int          `json:"skipped"`
	// Notices are what loading the policies found.
	Notices policies.Notices `json:"notices,omitempty"`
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
}

// dropNoticesOf is for the files that tests give to policies as objects. One may be a policy itself, and is not meant to be enforced.
func (r *Report) dropNoticesOf(fixtures []string) {
	r.Notices = slices.DeleteFunc(r.Notices, func(notice policies.Notice) bool {
		return slices.Contains(fixtures, filepath.Clean(notice.File))
	})
}

// Run runs those tests under paths whose names match only. Finding none is an error, so that a wrong path cannot pass.
func Run(ctx context.Context, paths []string, only *regexp.Regexp, settings policies.Settings) (Report, error) {
	sources := map[string]bundle.Files{}
	for _, name := range paths {
		name = strings.TrimSuffix(name, "/...") // gator's way to ask for subfolders, which are always searched here
		var err error
		if sources[name], err = bundle.ReadLocal(name); err != nil {
			return Report{}, err
		}
	}
	suites, err := findSuites(sources)
	if err != nil {
		return Report{}, err
	}

	report := Report{Notices: load.Inspect(sources, settings)}
	if err := report.addUnitTests(ctx, sources, only, settings); err != nil {
		return Report{}, err
	}
	for _, suite := range suites {
		report.dropNoticesOf(suite.fixtures())
		report.addSuite(ctx, suite, only, settings)
		if ctx.Err() != nil {
			return Report{}, ctx.Err()
		}
	}
	if err := report.addKyvernoSuites(ctx, slices.Sorted(maps.Keys(sources)), only); err != nil {
		return Report{}, err
	}

	switch {
	case len(report.Results) > 0:
		return report, nil
	case only.String() != "":
		return report, fault.Invalid.Errorf("no test in %s matches %q", strings.Join(paths, ", "), only)
	}
	return report, fault.Invalid.Errorf("no tests in %s: a test is a Rego rule named test_*, a kyverno-test.yaml, or a Suite of %s",
		strings.Join(paths, ", "), suiteAPIVersion)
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
)

func mentions(name string, content []byte, word *regexp.Regexp) bool {
	if text, err := document.Text(name, content); err == nil {
		content = text
	}
	return word.Match(content)
}

// findSuites parses only the files that could hold one, since a fixture may be broken on purpose.
func findSuites(sources map[string]bundle.Files) ([]*suite, error) {
	candidates := map[string][]byte{}
	for source, files := range sources {
		info, err := os.Stat(source)
		for name, content := range files {
			switch {
			case isRego(name), bundle.IsOutside(name), !mentions(name, content, suiteGroupName):
			case err == nil && info.IsDir():
				candidates[filepath.Join(source, name)] = content
			case name == filepath.Base(source):
				candidates[filepath.Clean(source)] = content
			default:
				return nil, fault.Invalid.Errorf("%s: unpack it to run the suite in %s", source, name)
			}
		}
	}

	var suites []*suite
	var errs []error
	for _, file := range slices.Sorted(maps.Keys(candidates)) {
		found, err := parseSuites(file, candidates[file])
		suites = append(suites, found...)
		errs = append(errs, err)
	}
	return suites, errors.Join(errs...)
}
