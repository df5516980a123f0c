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

// Dialect is plain Rego, in files and in kube-mgmt's ConfigMaps. Each package that defines deny, warn or patch
// is a policy, and so is one that was written for conftest.
var Dialect = policies.Dialect{Compile: func(content policies.Content, settings policies.Settings) (policies.Set, error) {
	return NewEngine(settings).compilePackages(content)
}}

// A regoPackage is one package, of however many files.
type regoPackage struct {
	*ast.Package
	// base has the compiler and the data, and no rules.
	base  *Program
	rules []*ast.Rule
}

func (e *Engine) compilePackages(content policies.Content) (policies.Set, error) {
	content, used, err := withConfigMaps(content)
	if err != nil {
		return policies.Set{}, err
	}
	packages, err := e.compileContent(content)
	if err != nil {
		return policies.Set{}, err
	}

	set := policies.Set{Used: used}
	var errs []error
	for _, pkg := range packages {
		policy, programs, err := pkg.policy()
		if err != nil {
			errs = append(errs, err)
			continue
		}
		set.Notices = append(set.Notices, pkg.unenforced(programs, content.HasTemplate)...)
		if policy != nil {
			set.Policies = append(set.Policies, policy)
			set.Notices = append(set.Notices, deadEnds(policy, programs)...)
		}
	}
	return set, errors.Join(append(errs, sortPolicies(set.Policies))...)
}

// compileContent gives the packages in the order of their first files.
func (e *Engine) compileContent(content policies.Content) ([]*regoPackage, error) {
	sources := content.Modules
	if len(sources) == 0 {
		return nil, nil
	}
	data, err := dataObject(content.Data)
	if err != nil {
		return nil, err
	}
	base, err := e.newProgram(func(withPrint bool) (*ast.Compiler, error) {
		modules, err := parseModules(sources)
		if err != nil {
			return nil, err
		}
		compiler := newCompiler().WithPathConflictsCheck(func(path []string) (bool, error) { return occupies(data, path), nil })
		return compiler, compileModules(compiler.WithEnablePrintStatements(withPrint), modules)
	}, data)
	if err != nil {
		return nil, err
	}

	var packages []*regoPackage
	var errs []error
	byPath := map[string]*regoPackage{}
	compiler := base.compiler
	for _, key := range slices.Sorted(maps.Keys(compiler.Modules)) {
		module := compiler.Modules[key]
		errs = append(errs, checkRuleMetadata(module))
		path := module.Package.Path.String()
		if byPath[path] == nil {
			byPath[path] = &regoPackage{Package: module.Package, base: base}
			packages = append(packages, byPath[path])
		}
		byPath[path].rules = append(byPath[path].rules, module.Rules...)
	}
	return packages, errors.Join(errs...)
}

// sortPolicies also refuses a name that comes twice.
func sortPolicies(found []*policies.Policy) error {
	var errs []error
	slices.SortStableFunc(found, func(a, b *policies.Policy) int { return cmp.Compare(a.Name, b.Name) })
	for i := 1; i < len(found); i++ {
		if a, b := found[i-1], found[i]; a.Name == b.Name {
			errs = append(errs, fmt.Errorf("%s:%d: a policy named %s is already in %s", b.File, b.Line, b.Name, a.File))
		}
	}
	return errors.Join(errs...)
}

// policy returns nil for a library.
func (pkg *regoPackage) policy() (*policies.Policy, []*Program, error) {
	annotations := pkg.base.compiler.GetAnnotationSet()
	programs := pkg.programs(declaredShape(annotations, pkg.Package))
	if len(programs) == 0 {
		return nil, nil, checkLibraryMetadata(annotations.GetPackageScope(pkg.Package))
	}
	policy := &policies.Policy{Name: pkg.name(), File: pkg.Location.File, Line: pkg.Location.Row, Places: pkg.base.Places}
	if err := readMetadata(policy, annotations, pkg.Package); err != nil {
		return nil, nil, err
	}

	declared := policy.Inventory
	for _, p := range programs {
		if err := p.findNeeds(declared); err != nil {
			return nil, nil, fmt.Errorf("%s:%d: %w", policy.File, policy.Line, err)
		}
		if p.usesInventory && len(p.needs) == 0 {
			return nil, nil, fmt.Errorf("%s:%d: %s reads cluster data without naming its kind: list the kinds under inventory in its METADATA",
				policy.File, policy.Line, policy.Name)
		}
		policy.Inventory = policies.MergeNeeds(policy.Inventory, p.needs)
		if p.mutates() {
			policy.Mutator = p
		} else {
			policy.Validator, policy.OnlyWarns = p, p.onlyWarns()
		}
		if p.conftest {
			p.judgeAsConftest(policy)
		}
	}
	return policy, programs, nil
}

// reviewPrograms gives the package's validator and its mutator, of which either may be missing.
func (pkg *regoPackage) reviewPrograms() []*Program {
	var programs []*Program
	for _, rules := range [][]string{{denyRule, warnRule}, {patchRule}} {
		if p := pkg.base.withRules(pkg.Package, rules...); p != nil {
			p.analyze()
			programs = append(programs, p)
		}
	}
	return programs
}

func (pkg *regoPackage) name() string {
	var segments []string
	for _, segment := range pkg.Path[1:] {
		name, _ := segment.Value.(ast.String)
		segments = append(segments, string(name))
	}
	return strings.Join(segments, ".")
}

// ruleName is the first segment of a rule's head.
func ruleName(rule *ast.Rule) string { return rule.Head.Ref()[0].String() }

// isUsed reports whether another rule refers to this one.
func (pkg *regoPackage) isUsed(rule *ast.Rule) bool {
	return len(pkg.base.compiler.Graph.Dependents(rule)) > 0
}

// isHelper reports whether a rule is a function, a constant, or there for other rules to use, whatever it is called.
func (pkg *regoPackage) isHelper(rule *ast.Rule) bool {
	unconditional := rule.Body.Equal(ast.NewBody(ast.NewExpr(ast.InternedTerm(true))))
	constant := unconditional && rule.Head.RuleKind() == ast.SingleValue
	return len(rule.Head.Args) > 0 || constant || pkg.isUsed(rule)
}
