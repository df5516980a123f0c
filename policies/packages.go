package policies

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
)

// compilePackages finds the policies among the bundles' Rego.
func compilePackages(bundles []*Bundle, data ast.Object) ([]*Policy, error) {
	modules := gatherModules(bundles)
	if len(modules) == 0 {
		return nil, nil
	}
	compiler := newCompiler().WithPathConflictsCheck(func(path []string) (bool, error) { return occupies(data, path), nil })
	if err := compileModules(compiler, modules); err != nil {
		return nil, err
	}

	var found []*Policy
	var errs []error
	seen := map[string]bool{}
	functions := newFunctionCache(compiler)
	for _, file := range slices.Sorted(maps.Keys(compiler.Modules)) {
		module := compiler.Modules[file]
		errs = append(errs, checkRuleMetadata(module))
		if name := module.Package.Path.String(); !seen[name] {
			seen[name] = true
			policy, err := packagePolicy(&program{compiler: compiler, data: data, functions: functions}, module.Package)
			if errs = append(errs, err); policy != nil {
				found = append(found, policy)
			}
		}
	}
	slices.SortStableFunc(found, func(a, b *Policy) int { return cmp.Compare(a.Name, b.Name) })
	for i := 1; i < len(found); i++ {
		if a, b := found[i-1], found[i]; a.Name == b.Name {
			errs = append(errs, fmt.Errorf("%s:%d: a policy named %s is already in %s", b.File, b.Line, b.Name, a.File))
		}
	}
	return found, errors.Join(errs...)
}

// gatherModules takes a file once when several bundles have it, as the built-in sets do.
func gatherModules(bundles []*Bundle) map[string]*ast.Module {
	modules := map[string]*ast.Module{}
	sources := map[string][][]byte{}
	for _, bundle := range bundles {
		for _, file := range bundle.modules {
			if !slices.ContainsFunc(sources[file.Path], func(source []byte) bool { return bytes.Equal(source, file.Raw) }) {
				sources[file.Path] = append(sources[file.Path], file.Raw)
				modules[file.URL] = file.Parsed
			}
		}
	}
	return modules
}

// packagePolicy returns nil for a library.
func packagePolicy(base *program, pkg *ast.Package) (*Policy, error) {
	validate := base.withRules(pkg, denyRule, warnRule)
	mutate := base.withRules(pkg, patchRule)
	if validate == nil && mutate == nil {
		return nil, checkLibraryMetadata(base.compiler.GetAnnotationSet().GetPackageScope(pkg))
	}
	policy := &Policy{
		Name:      packageName(pkg),
		File:      pkg.Location.File,
		Line:      pkg.Location.Row,
		Validates: validate != nil,
		Mutates:   mutate != nil,
		validate:  validate,
		mutate:    mutate,
	}
	if err := policy.readMetadata(base.compiler.GetAnnotationSet(), pkg); err != nil {
		return nil, err
	}
	declared := policy.Inventory
	for _, p := range []*program{validate, mutate} {
		if p == nil {
			continue
		}
		if err := p.analyze(declared); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", policy.File, policy.Line, err)
		}
		if p.usesInventory && len(p.needs) == 0 {
			return nil, fmt.Errorf("%s:%d: %s reads cluster data without naming its kind: list the kinds under inventory in its METADATA", policy.File, policy.Line, policy.Name)
		}
		policy.Inventory = MergeNeeds(policy.Inventory, p.needs)
	}
	return policy, nil
}

func packageName(pkg *ast.Package) string {
	var segments []string
	for _, segment := range pkg.Path[1:] {
		name, _ := segment.Value.(ast.String)
		segments = append(segments, string(name))
	}
	return strings.Join(segments, ".")
}
