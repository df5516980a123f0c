package cel

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	celgo "github.com/google/cel-go/cel"
	"k8s.io/apimachinery/pkg/util/sets"
	admissioncel "k8s.io/apiserver/pkg/admission/plugin/cel"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/policies"
)

// An Expression is compiled, and safe for concurrent use.
type Expression struct {
	Text string
	// AST is checked. A dialect may read it to learn what the expression needs.
	AST *celgo.Ast

	program   *program
	variables *variables

	// These are for explanations and coverage.
	doc     *document.Document
	field   string
	role    role
	tracked func() (trackedProgram, error)

	// These are set where a shortcut may apply: memo for a condition, and sharable for a variable.
	memo     *memo
	sharable func() bool
}

// A Compiler compiles the parts of one policy. Each method takes the part's field in the document, such as
// "spec.validations", so that an error has a file, a line and a column. Nothing may be run if [Compiler.Err] fails.
type Compiler struct {
	doc document.Document
	// environment is base, with the variables.
	base, environment *Environment
	variables         *variables
	compiled          []*Expression
	errs              []error

	takesShortcuts bool
	selfCheck      *policies.SelfCheck
	cache          *policies.CompileCache
}

// Compiler starts on a policy of a document.
func (e *Environment) Compiler(doc document.Document) *Compiler {
	return &Compiler{doc: doc, base: e, environment: e}
}

// Err gives every error so far.
func (c *Compiler) Err() error { return errors.Join(c.errs...) }

// Errorf records an error at a field's line.
func (c *Compiler) Errorf(field, format string, args ...any) {
	c.errorAt(fmt.Sprintf("%s:%d", c.doc.File, c.doc.LineOfField(field)), field, fmt.Sprintf(format, args...))
}

func (c *Compiler) errorInExpression(field string, offset int, message string) {
	line, column := c.doc.PositionInField(field, offset)
	c.errorAt(fmt.Sprintf("%s:%d:%d", c.doc.File, line, column), field, message)
}

func (c *Compiler) errorAt(position, field, message string) {
	object := c.doc.Object()
	c.errs = append(c.errs, fault.Invalid.Errorf("%s: %s %s: %s: %s", position, object.GetKind(), object.GetName(), field, message))
}

// Expressions lists all that has been compiled, variables too.
func (c *Compiler) Expressions() []*Expression { return c.compiled }

// Describe notes in a policy what the expressions read from the cluster, so that it gets the watches and the rights.
func (c *Compiler) Describe(policy *policies.Policy) {
	read := sets.New[string]()
	for _, expression := range c.compiled {
		for _, reference := range expression.AST.NativeRep().ReferenceMap() {
			read.Insert(reference.Name)
		}
	}
	if earlier := policy.Places; earlier != nil {
		policy.Places = func() []policies.Place { return append(earlier(), c.places()...) }
	} else {
		policy.Places = c.places
	}
	policy.ReadsNamespace = policy.ReadsNamespace || read.Has(admissioncel.NamespaceVarName)
	policy.Authorizes = policy.Authorizes || read.HasAny(admissioncel.AuthorizerVarName, admissioncel.RequestResourceAuthorizerVarName)
}

// Expression compiles one expression, which must have one of the result types if any are given. It is nil after an error.
func (c *Compiler) Expression(field, text string, results ...*celgo.Type) *Expression {
	return c.compile(c.environment, field, text, results...)
}

func (c *Compiler) compile(environment *Environment, field, text string, results ...*celgo.Type) *Expression {
	if strings.TrimSpace(text) == "" {
		c.Errorf(field, "an expression is required")
		return nil
	}
	compiled, err := c.program(environment, text)
	if err != nil {
		c.errorInExpression(field, offsetOf(err), err.Error())
		return nil
	}
	result := compiled.checked.OutputType()
	if len(results) > 0 && !slices.ContainsFunc(results, result.IsExactType) {
		c.errorInExpression(field, 0, fmt.Sprintf("must evaluate to %s but got %s", anyOf(results), result))
		return nil
	}

	expression := &Expression{Text: text, AST: compiled.checked, program: compiled, variables: c.variables, doc: &c.doc, field: field}
	expression.tracked = sync.OnceValues(func() (trackedProgram, error) { return track(environment.env(), text) })
	if slices.Equal(results, []*celgo.Type{celgo.BoolType}) {
		expression.role = asValidation
	}
	if result.IsExactType(celgo.BoolType) {
		expression.memo = c.newMemo(expression)
	}
	c.compiled = append(c.compiled, expression)
	return expression
}

// as sets the role of an expression, which is nil after an error.
func (expression *Expression) as(r role) *Expression {
	if expression != nil {
		expression.role = r
	}
	return expression
}

func anyOf(results []*celgo.Type) string {
	names := make([]string, len(results))
	for i, result := range results {
		names[i] = result.String()
	}
	return strings.Join(names, " or ")
}

// member is the field of one member of a list's item, such as spec.validations[2].expression.
func member(list string, index int, name string) string {
	return fmt.Sprintf("%s[%d].%s", list, index, name)
}
