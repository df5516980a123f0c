package rego

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/rego/internal/reads"
)

// A Template is Rego that reads input.review and input.parameters, and defines violation.
// Each has a compiler of its own, since the names of packages and libraries repeat between templates.
type Template struct {
	program   *Program
	providers []string
}

// templateCapabilities add external_data, which only a template may call. They leave out the built-ins that the Rego cannot be
// calling, since each compiler keeps 30 KiB of types for them. A call must spell the name, unless an operator or the compiler makes it.
func templateCapabilities(embedded []Embedded) *ast.Capabilities {
	words := map[string]bool{"internal": true}
	for _, source := range embedded {
		for word := range strings.FieldsFuncSeq(source.Text, endsName) {
			words[word] = true
		}
	}

	allowed := *capabilities()
	allowed.Builtins = []*ast.Builtin{externalData}
	for _, builtin := range capabilities().Builtins {
		root, _, _ := strings.Cut(builtin.Name, ".")
		if builtin.Infix != "" || words[root] {
			allowed.Builtins = append(allowed.Builtins, builtin)
		}
	}
	return &allowed
}

func endsName(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }

// An Embedded module is Rego inside a YAML document.
type Embedded struct {
	Text string
	// After is the line of the file that the text follows.
	After int
}

// CompileTemplate compiles a document's modules: first the one that defines violation, then its libraries.
func (e *Engine) CompileTemplate(doc document.Document, embedded []Embedded, v1 bool) (*Template, error) {
	source := templateSource{doc.File, embedded, v1}
	cache := e.settings.CompileCache
	if e.settings.NoShortcuts {
		cache = nil
	}
	code, err := policies.Compiled(cache, source.key(), func() (templateCode, error) { return source.compile(false) })
	if err != nil {
		return nil, err
	}
	base, err := e.newProgram(func(withPrint bool) (*ast.Compiler, error) {
		if !withPrint {
			return code.compiler, nil
		}
		printing, err := source.compile(true)
		return printing.compiler, err
	}, ast.NewObject())
	if err != nil {
		return nil, err
	}

	compiler := base.compiler
	program := base.withRules(compiler.Modules["0"].Package, violationRule)
	if program == nil {
		return nil, doc.Errorf("its Rego defines no violation")
	}
	program.reach = reads.Reachable(compiler, program.refs()...)
	for _, ref := range program.reach.Data {
		root := constantAt(ref, 1)
		if root != inventoryRoot && root != "lib" && len(compiler.GetRulesDynamicWithOpts(ref, ast.RulesOptions{})) == 0 {
			return nil, doc.Errorf("its Rego reads %s, and a template may read only data.inventory and its libs", ref.ConstantPrefix())
		}
	}
	return &Template{program, code.providers}, nil
}

// A templateSource is all that a template's code depends on.
type templateSource struct {
	file     string
	embedded []Embedded
	v1       bool
}

type templateKey [sha256.Size]byte

func (s templateSource) key() templateKey {
	text := fmt.Appendf(nil, "%q %t", s.file, s.v1)
	for _, module := range s.embedded {
		text = fmt.Appendf(text, " %d %d %s", module.After, len(module.Text), module.Text)
	}
	return sha256.Sum256(text)
}

// templateCode belongs to no set, and never changes.
type templateCode struct {
	compiler  *ast.Compiler
	providers []string
}

func (s templateSource) compile(withPrint bool) (templateCode, error) {
	options := ast.ParserOptions{RegoVersion: ast.RegoV0}
	if s.v1 {
		options.RegoVersion = ast.RegoV1
	}
	modules, err := parseEmbedded(s.file, s.embedded, options)
	if err != nil {
		return templateCode{}, err
	}
	code := templateCode{ast.NewCompiler().WithCapabilities(templateCapabilities(s.embedded)), namedProviders(modules)}
	return code, compileModules(code.compiler.WithEnablePrintStatements(withPrint), modules)
}

// parseEmbedded gives the modules by their index.
func parseEmbedded(file string, embedded []Embedded, options ast.ParserOptions) (map[string]*ast.Module, error) {
	modules := map[string]*ast.Module{}
	for i, source := range embedded {
		// Padding makes Rego's rows the file's lines, for the usual block scalar.
		module, err := ast.ParseModuleWithOpts(file, strings.Repeat("\n", source.After)+source.Text, options)
		if err != nil {
			return nil, regoError(err)
		}
		modules[strconv.Itoa(i)] = module
	}
	return modules, nil
}

// Bind makes the program for one set of parameters. Declared is the cluster data that the template says it reads.
func (t *Template) Bind(parameters any, review InputFunc, declared []policies.Need) (*Program, error) {
	value, err := ast.InterfaceToValue(parameters)
	if err != nil {
		return nil, err
	}
	program := *t.program
	program.parameters, program.input = ast.NewTerm(value), review
	program.analyzeReads()
	return &program, program.findNeeds(declared)
}

// MatchSchema validates JSON with the validator behind Rego's json.match_schema, and lists what is wrong.
func MatchSchema(value, schema map[string]any) (problems []string, err error) {
	document, documentErr := ast.InterfaceToValue(value)
	rules, rulesErr := ast.InterfaceToValue(schema)
	if err := errors.Join(documentErr, rulesErr); err != nil {
		return nil, err
	}
	collect := func(outcome *ast.Term) error {
		failures, _ := members(find(outcome.Value, []string{"1"}))
		for _, failure := range failures {
			text, _ := find(failure.Value, []string{"error"}).(ast.String)
			problems = append(problems, string(text))
		}
		return nil
	}
	match := topdown.GetBuiltin(ast.JSONMatchSchema.Name)
	err = match(topdown.BuiltinContext{Capabilities: capabilities()}, []*ast.Term{ast.NewTerm(document), ast.NewTerm(rules)}, collect)
	slices.Sort(problems)
	return problems, evaluationError(err)
}
