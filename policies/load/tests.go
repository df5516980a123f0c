package load

import (
	"context"
	"maps"
	"regexp"
	"slices"

	"postern.dev/postern/policies"
	"postern.dev/postern/policies/bundle"
	"postern.dev/postern/policies/rego"
)

// Inspect compiles the policies in folders of tests, for their notices and their places. It passes over what does not load,
// since tests keep broken and repeated examples beside their policies.
func Inspect(sources map[string]bundle.Files, settings policies.Settings) *policies.Set {
	var all policies.Content
	for _, source := range slices.Sorted(maps.Keys(sources)) {
		content := bundle.Documents(source, sources[source], isRead)
		all.Documents = append(all.Documents, content.Documents...)
		all.Others = append(all.Others, content.Others...)
	}
	set, _ := compileDialects(all, settings)

	if content, _, err := readRego(sources); err == nil {
		inRego, _ := compileDialects(content, settings)
		set.Notices = append(set.Notices, inRego.Notices...)
		set.Policies = append(set.Policies, inRego.Policies...)
	}
	set.Notices = set.Notices.Sorted()
	return set
}

// RunUnitTests compiles the Rego and data of some sources together, as serving would, and runs each test rule whose name matches.
func RunUnitTests(
	ctx context.Context, sources map[string]bundle.Files, only *regexp.Regexp, settings policies.Settings,
) ([]rego.TestResult, error) {
	content, tests, err := readRego(sources)
	if err != nil {
		return nil, err
	}
	// Tests that pass should not hide a policy that cannot be loaded.
	set, err := CompileContent(content, settings)
	if err != nil {
		return nil, err
	}
	content.Modules = append(content.Modules, tests...)
	return rego.RunTests(ctx, content, rego.IsStrict(set), only)
}

// readRego gives the sources' Rego and data, and apart from them the Rego tests.
func readRego(sources map[string]bundle.Files) (content policies.Content, tests []policies.Module, err error) {
	var bundles []*bundle.Bundle
	for _, source := range slices.Sorted(maps.Keys(sources)) {
		parsed, own, err := bundle.ParseWithTests(source, sources[source])
		if err != nil {
			return content, nil, err
		}
		bundles = append(bundles, parsed)
		tests = append(tests, own...)
	}
	content, err = bundle.Merge(bundles)
	// No YAML was read, and the source of a template may be tested without it.
	content.HasTemplate = func(string) bool { return true }
	return content, tests, err
}
