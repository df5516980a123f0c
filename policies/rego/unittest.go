package rego

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/storage/inmem"
	"github.com/open-policy-agent/opa/v1/tester"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/policies"
)

// A TestResult is the outcome of one Rego test rule.
type TestResult struct {
	// Name is the rule's, after its package's.
	Name    string
	File    string
	Line    int
	Skipped bool
	// Err is nil if the test passed.
	Err error
	// Output is what the test printed.
	Output string
}

// RunTests runs each test rule whose name matches. With strict, a built-in's error fails its test.
func RunTests(ctx context.Context, content policies.Content, strict bool, only *regexp.Regexp) ([]TestResult, error) {
	modules, err := parseModules(content.Modules)
	if err != nil {
		return nil, fault.Invalid.Wrap(err)
	}
	data, err := dataObject(content.Data)
	if err != nil {
		return nil, err
	}
	runner, compiler := tester.NewRunner(), newCompiler().WithEnablePrintStatements(true)
	trace := policies.TraceOf(ctx)
	if trace != nil {
		runner.SetCoverageQueryTracer(coverageTracer{trace.Coverage})
	}
	outcomes, err := runner.
		SetCompiler(compiler).
		SetModules(modules).
		SetStore(inmem.NewFromASTObject(data)).
		StrictBuiltinErrors(strict).
		CapturePrintOutput(true).
		RunTests(ctx, nil)
	if err != nil {
		return nil, fault.Invalid.Wrap(regoError(err))
	}
	var results []TestResult
	for outcome := range outcomes {
		if result := testResult(outcome); only.MatchString(result.Name) {
			results = append(results, result)
		}
	}
	if trace != nil {
		trace.Coverage.Declare(placesIn(compiler)...)
	}
	slices.SortFunc(results, func(a, b TestResult) int { return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line)) })
	return results, ctx.Err()
}

func testResult(outcome *tester.Result) TestResult {
	result := TestResult{
		Name:    strings.TrimPrefix(outcome.Package, ast.DefaultRootDocument.String()+".") + "." + outcome.Name,
		File:    outcome.Location.File,
		Line:    outcome.Location.Row,
		Skipped: outcome.Skip,
		Err:     outcome.Error,
		Output:  string(outcome.Output),
	}
	if result.Err != nil || !outcome.Fail {
		return result
	}
	var failed []string
	for name, testCase := range outcome.SubResults.Iter {
		if testCase.Fail && len(testCase.SubResults) == 0 {
			failed = append(failed, strings.Join(name, "/"))
		}
	}
	result.Err = errors.New("the rule is not true")
	if len(failed) > 0 {
		result.Err = fmt.Errorf("the rule is not true for %s", strings.Join(failed, ", "))
	}
	return result
}
