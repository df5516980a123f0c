package rego

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"postern.dev/postern/policies"
)

// Dialect is plain Rego: each package that defines deny, warn or patch is a policy.
var Dialect = policies.Dialect{Compile: func(content policies.Content, settings policies.Settings) (policies.Set, error) {
	found, err := NewEngine(settings).compilePackages(content)
	return policies.Set{Policies: found}, err
}}

func (e *Engine) compilePackages(content policies.Content) ([]*policies.Policy, error) {
	modules, err := parseModules(content.Modules)
	if err != nil || len(modules) == 0 {
		return nil, err
	}
	data, err := dataObject(content.Data)
	if err != nil {
		return nil, err
	}
	compiler := newCompiler().WithPathConflictsCheck(func(path []string) (bool, error) { return occupies(data, path), nil })
	if err := compileModules(compiler, modules); err != nil {
		return nil, err
	}

	var found []*policies.Policy
	var errs []error
	seen := map[string]bool{}
	base := e.newProgram(compiler, data)
	for _, file := range slices.Sorted(maps.Keys(compiler.Modules)) {
		module := compiler.Modules[file]
		errs = append(errs, checkRuleMetadata(module))
		if name := module.Package.Path.String(); !seen[name] {
			seen[name] = true
			policy, err := packagePolicy(base, module.Package)
			errs = append(errs, err)
			if policy != nil {
				found = append(found, policy)
			}
		}
	}
	slices.SortStableFunc(found, func(a, b *policies.Policy) int { return cmp.Compare(a.Name, b.Name) })
	for i := 1; i < len(found); i++ {
		if a, b := found[i-1], found[i]; a.Name == b.Name {
			errs = append(errs, fmt.Errorf("%s:%d: a policy named %s is already in %s", b.File, b.Line, b.Name, a.File))
		}
	}
	return found, errors.Join(errs...)
}

// packagePolicy returns nil for a library.
func packagePolicy(base *Program, pkg *ast.Package) (*policies.Policy, error) {
	validate := base.withRules(pkg, denyRule, warnRule)
	mutate := base.withRules(pkg, patchRule)
	if validate == nil && mutate == nil {
		return nil, checkLibraryMetadata(base.compiler.GetAnnotationSet().GetPackageScope(pkg))
	}
	policy := &policies.Policy{Name: packageName(pkg), File: pkg.Location.File, Line: pkg.Location.Row}
	if validate != nil {
		policy.Validator = validate
	}
	if mutate != nil {
		policy.Mutator = mutate
	}
	if err := readMetadata(policy, base.compiler.GetAnnotationSet(), pkg); err != nil {
		return nil, err
	}
	declared := policy.Inventory
	for _, p := range []*Program{validate, mutate} {
		if p == nil {
			continue
		}
		if err := p.analyze(declared); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", policy.File, policy.Line, err)
		}
		if p.usesInventory && len(p.needs) == 0 {
			return nil, fmt.Errorf("%s:%d: %s reads cluster data without naming its kind: list the kinds under inventory in its METADATA",
				policy.File, policy.Line, policy.Name)
		}
		policy.Inventory = policies.MergeNeeds(policy.Inventory, p.needs)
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
