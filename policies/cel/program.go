package cel

import (
	"errors"
	"strings"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/ast"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"postern.dev/postern/policies"
)

// A program is an expression's text, checked and planned. It belongs to no policy, so several may share it.
type program struct {
	celgo.Program
	checked *celgo.Ast
	// loops is set if the expression has one, which is the only place where the interpreter can be interrupted.
	loops bool
}

// A programKey is all that a program depends on.
type programKey struct {
	// base is the environment before the policy's variables, and the types of patches, were added.
	base                  *Environment
	hasVariables, patches bool
	variableTypes, text   string
}

// A textError is at an offset in an expression's text.
type textError struct {
	offset  int
	message string
}

func (e *textError) Error() string { return e.message }

func offsetOf(err error) int {
	if inText, ok := errors.AsType[*textError](err); ok {
		return inText.offset
	}
	return 0
}

// program compiles a text in the policy's environment, or in one that adds the types of patches to that.
func (c *Compiler) program(environment *Environment, text string) (*program, error) {
	key := programKey{c.base, c.variables != nil, environment != c.environment, c.variables.typesIn(text), text}
	// Only the type checker needs the variables, and each environment that plans a program binds every function anew.
	planner := c.base
	if key.patches {
		planner = environment
	}
	return policies.Compiled(c.cache, key, func() (*program, error) { return newProgram(environment.env(), planner.env(), text) })
}

func newProgram(checker, planner *celgo.Env, text string) (*program, error) {
	checked, issues := checker.Compile(text)
	if issues.Err() != nil {
		first := issues.Errors()[0] // the others tend to follow from it
		offset, _ := common.NewTextSource(text).LocationOffset(first.Location)
		return nil, &textError{max(int(offset), 0), strings.TrimSuffix(first.Message, " (in container '')")}
	}
	planned, err := planner.Program(checked, celgo.InterruptCheckFrequency(celconfig.CheckFrequency))
	if err != nil {
		return nil, err
	}
	p := &program{Program: planned, checked: checked}
	ast.PostOrderVisit(checked.NativeRep().Expr(), ast.NewExprVisitor(func(node ast.Expr) {
		p.loops = p.loops || node.Kind() == ast.ComprehensionKind
	}))
	return p, nil
}
