package policies

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/bundle"
	"github.com/open-policy-agent/opa/v1/storage/inmem"
	"github.com/open-policy-agent/opa/v1/tester"

	"postern.dev/postern/internal/fault"
)

// ReadLocal reads a built-in set, a folder, a .tar.gz bundle or a single file.
func ReadLocal(name string) (Files, error) {
	s, err := parseSource(name, nil)
	if err != nil {
		return nil, err
	}
	if s.local == nil {
		return nil, fault.Invalid.Errorf("%s: give a folder or a file, not an address", s.name)
	}
	files, err := s.local()
	if err != nil {
		return nil, fault.Invalid.Errorf("%s: %w", name, err)
	}
	return files, nil
}

// A UnitResult is the outcome of one Rego test rule.
type UnitResult struct {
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

// RunUnitTests compiles the Rego and data of some sources together, as serving would, and runs each test rule whose name matches.
func RunUnitTests(ctx context.Context, sources map[string]Files, only *regexp.Regexp) ([]UnitResult, error) {
	served, withTests, err := parseForTests(sources)
	if err != nil {
		return nil, err
	}
	// Tests that pass should not hide a policy that cannot be loaded.
	set, err := Compile(Limits{}, served...)
	if err != nil {
		return nil, err
	}
	data, err := mergeData(served)
	if err != nil {
		return nil, err
	}
	outcomes, err := tester.NewRunner().
		SetCompiler(newCompiler().WithEnablePrintStatements(true)).
		SetModules(gatherModules(withTests)).
		SetStore(inmem.NewFromASTObject(data)).
		// A built-in's error fails a native policy. The Rego of a Gatekeeper template is tested by Gatekeeper's rules.
		StrictBuiltinErrors(len(set.Policies) > 0).
		CapturePrintOutput(true).
		RunTests(ctx, nil)
	if err != nil {
		return nil, fault.Invalid.Wrap(regoError(err))
	}
	var results []UnitResult
	for outcome := range outcomes {
		if result := unitResult(outcome); only.MatchString(result.Name) {
			results = append(results, result)
		}
	}
	slices.SortFunc(results, func(a, b UnitResult) int { return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line)) })
	return results, ctx.Err()
}

// parseForTests gives each source as serving sees it, and with its tests. Other YAML, often a test's bad example, is left out.
func parseForTests(sources map[string]Files) (served, withTests []*Bundle, err error) {
	var errs []error
	for _, source := range slices.Sorted(maps.Keys(sources)) {
		files := maps.Clone(sources[source])
		maps.DeleteFunc(files, func(name string, _ []byte) bool { return !isRegoFile(name) && !isOPAFile(name) })
		parsed, err := ParseBundle(source, files)
		if err != nil {
			errs = append(errs, err)
			continue
		}
		tested := &Bundle{Source: source, modules: slices.Clone(parsed.modules)}
		manifest, err := tested.readData(files)
		if err != nil {
			return nil, nil, fault.Invalid.Wrap(err)
		}
		manifest.Roots = &[]string{""} // tests are never served, so they may live anywhere
		for _, name := range files.paths() {
			if isRegoTest(name) && !isHidden(name) {
				errs = append(errs, tested.readModule(name, files[name], manifest))
			}
		}
		served, withTests = append(served, parsed), append(withTests, tested)
	}
	return served, withTests, fault.Invalid.Wrap(errors.Join(errs...))
}

func isRegoTest(name string) bool {
	return strings.HasSuffix(strings.ToLower(name), "_test"+bundle.RegoExt)
}

func unitResult(outcome *tester.Result) UnitResult {
	result := UnitResult{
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
	if result.Err = errors.New("the rule is not true"); len(failed) > 0 {
		result.Err = fmt.Errorf("the rule is not true for %s", strings.Join(failed, ", "))
	}
	return result
}
