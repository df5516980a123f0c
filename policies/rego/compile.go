package rego

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/bundle"

	"postern.dev/postern/policies"
)

// refusedBuiltins reach the network or the process's environment.
var refusedBuiltins = []string{ast.HTTPSend.Name, ast.NetLookupIPAddr.Name, ast.OPARuntime.Name}

var capabilities = sync.OnceValue(func() *ast.Capabilities {
	allowed := ast.CapabilitiesForThisVersion()
	allowed.Builtins = slices.DeleteFunc(allowed.Builtins, func(b *ast.Builtin) bool { return slices.Contains(refusedBuiltins, b.Name) })
	allowed.AllowNet = []string{} // nil would allow every host to a schema's $ref
	return allowed
})

// newCompiler gives a compiler with the network built-ins off.
func newCompiler() *ast.Compiler { return ast.NewCompiler().WithCapabilities(capabilities()) }

// parseModules parses each file by itself, so that v0 and v1 can be mixed without a manifest.
func parseModules(sources []policies.Module) (map[string]*ast.Module, error) {
	modules := map[string]*ast.Module{}
	var errs []error
	for _, source := range sources {
		module, err := parseModule(source)
		if err == nil {
			err = cmp.Or(checkRoots(module, source.Roots), checkPackageBlocks(module, source.Text))
		}
		modules[source.File+" "+source.Path] = module // a file of ConfigMaps holds several
		errs = append(errs, err)
	}
	return modules, errors.Join(errs...)
}

// parseModule tries v1 and then v0, unless the version is stated.
func parseModule(source policies.Module) (*ast.Module, error) {
	parse := func(version ast.RegoVersion) (*ast.Module, error) {
		return ast.ParseModuleWithOpts(source.File, source.Text, ast.ParserOptions{RegoVersion: version, ProcessAnnotation: true})
	}
	if source.Version != nil {
		version, err := ast.RegoVersionFromIntStrict(*source.Version)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", source.File, err)
		}
		module, err := parse(version)
		return module, regoError(err)
	}
	module, err := parse(ast.RegoV1)
	if err == nil {
		return module, nil
	}
	module, v0Err := parse(ast.RegoV0)
	if v0Err == nil || strings.Contains(err.Error(), "keyword is required") {
		err = v0Err
	}
	return module, regoError(err)
}

// IsV0 reports whether a module is written in Rego's old syntax.
func IsV0(source policies.Module) bool {
	module, err := parseModule(source)
	return err == nil && module.RegoVersionSpan().Min() == ast.RegoV0
}

func checkRoots(module *ast.Module, roots []string) error {
	location, err := module.Package.Path.Ptr()
	if err != nil || roots == nil || bundle.RootPathsContain(roots, location) {
		return nil
	}
	return fmt.Errorf("%s%s is outside the manifest's roots %q", position(module.Package.Location), module.Package, roots)
}

// regoError words OPA's errors as one "file:line: message" a line.
func regoError(err error) error {
	var list ast.Errors
	if one, ok := errors.AsType[*ast.Error](err); ok {
		list = ast.Errors{one}
	} else if !errors.As(err, &list) {
		return err
	}
	var worded []error
	for _, e := range list {
		message := e.Message
		switch name, _ := strings.CutPrefix(message, "undefined function "); {
		case slices.Contains(refusedBuiltins, name):
			message = name + " is not available: policies cannot reach the network or the environment"
		case slices.Contains([]string{"parse_config", "parse_config_file", "parse_combined_config_files"}, name):
			message = name + " is conftest's own, and is not available: use yaml.unmarshal or json.unmarshal"
		case name == externalData.Name:
			message = name + " is available only in a ConstraintTemplate"
		case e.Code == ast.UnsafeVarErr && strings.HasSuffix(message, " is unsafe"):
			message += ": nothing in the rule gives it a value; check its spelling, or set it with := or some"
		}
		worded = append(worded, fmt.Errorf("%s%s", position(e.Location), message))
	}
	return errors.Join(worded...)
}

func position(at *ast.Location) string {
	switch {
	case at == nil || at.File == "":
		return ""
	case at.Row == 0:
		return at.File + ": "
	}
	return fmt.Sprintf("%s:%d: ", at.File, at.Row)
}

// compileModules compiles and words the errors.
func compileModules(compiler *ast.Compiler, modules map[string]*ast.Module) error {
	compiler.Compile(modules)
	if compiler.Failed() {
		return regoError(compiler.Errors)
	}
	return nil
}

// defines reports whether a package has a rule, not a function, of that name.
func defines(compiler *ast.Compiler, pkg *ast.Package, name string) bool {
	return slices.ContainsFunc(compiler.GetRules(pkg.Path.Append(ast.StringTerm(name))), func(rule *ast.Rule) bool {
		return len(rule.Head.Args) == 0 && rule.Module.Package.Path.Equal(pkg.Path)
	})
}
