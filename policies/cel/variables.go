package cel

import (
	"errors"
	"fmt"
	"strings"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	admissioncel "k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/cel/lazy"

	"postern.dev/postern/policies/cel/internal/reads"
)

var variablesType = types.NewObjectType("kubernetes.variables")

// errReadsItself is for a cycle through dyn(variables), which the type checker cannot see and which would overflow the stack.
var errReadsItself = errors.New("it reads itself")

// variables are a policy's named expressions.
type variables struct {
	names []string
	// expressions holds nil for a variable that did not compile.
	expressions map[string]*Expression
	types       map[string]*types.Type
}

// A variableProvider shows the type checker the variables as the fields of one object.
// It holds only their types, since the program of a mutation keeps it, and may outlive the policy.
type variableProvider struct {
	types.Provider
	fields map[string]*types.Type
}

// Variables compiles named expressions, which those compiled later read as variables.NAME. It may be called more than once.
// Each is evaluated when it is first read.
func (c *Compiler) Variables(field string, list []admissionv1.Variable) {
	if c.variables == nil && len(list) > 0 {
		c.variables = &variables{expressions: map[string]*Expression{}, types: map[string]*types.Type{}}
		provider := &variableProvider{c.environment.env().CELTypeProvider(), c.variables.types}
		c.environment = c.environment.Extend(func() []celgo.EnvOption {
			return []celgo.EnvOption{celgo.CustomTypeProvider(provider), celgo.Variable(admissioncel.VariableVarName, variablesType)}
		})
	}
	for i, variable := range list {
		if _, exists := c.variables.expressions[variable.Name]; exists {
			c.Errorf(member(field, i, "name"), "there is already a variable %q", variable.Name)
			continue
		}
		expression := c.Expression(member(field, i, "expression"), variable.Expression)
		c.variables.types[variable.Name] = types.DynType
		if expression != nil {
			c.variables.types[variable.Name] = declaredType(expression.AST.OutputType())
			expression.sharable = c.sharing(expression)
		}
		c.variables.expressions[variable.Name] = expression
		c.variables.names = append(c.variables.names, variable.Name)
	}
}

// typesIn lists the type of each variable that a text could name. No other can affect how the text compiles.
func (v *variables) typesIn(text string) string {
	if v == nil {
		return ""
	}
	var list strings.Builder
	for _, name := range v.names {
		if strings.Contains(text, name) {
			fmt.Fprintf(&list, "%q %s\n", name, v.types[name])
		}
	}
	return list.String()
}

func (v *variableProvider) FindStructType(name string) (*types.Type, bool) {
	if name == variablesType.TypeName() {
		return types.NewTypeTypeWithParam(variablesType), true
	}
	return v.Provider.FindStructType(name)
}

func (v *variableProvider) FindStructFieldType(name, field string) (*types.FieldType, bool) {
	if name != variablesType.TypeName() {
		return v.Provider.FindStructFieldType(name, field)
	}
	declared, exists := v.fields[field]
	return &types.FieldType{Type: declared}, exists
}

// declaredType is a variable's type as the apiserver declares it: dyn for all but scalars, lists and maps.
func declaredType(t *types.Type) *types.Type {
	switch t.Kind() {
	case types.ListKind:
		return types.NewListType(declaredType(t.Parameters()[0]))
	case types.MapKind:
		return types.NewMapType(declaredType(t.Parameters()[0]), declaredType(t.Parameters()[1]))
	case types.StructKind, types.OpaqueKind, types.TypeKind, types.TypeParamKind:
		return types.DynType
	}
	return t
}

// definitions are in their order. A policy with no variables has nil for them.
func (v *variables) definitions() []reads.Variable {
	if v == nil {
		return nil
	}
	list := make([]reads.Variable, len(v.names))
	for i, name := range v.names {
		list[i] = reads.Variable{Name: name, AST: v.expressions[name].AST.NativeRep()}
	}
	return list
}

// values makes the object that one run of an expression reads.
func (v *variables) values(reader *activation) ref.Val {
	values := lazy.NewMapValue(variablesType)
	for _, name := range v.names {
		values.Append(name, func(*lazy.MapValue) ref.Val {
			result := reader.evaluation.variable(v.expressions[name])
			reader.bills = append(reader.bills, new(result.bill)) // a copy, so that the memo does not hold on to the value
			if result.err != nil {
				return types.NewErr("composited variable %q fails to evaluate: %w", name, result.err)
			}
			return result.value
		})
	}
	return values
}

// variable evaluates one when it is first read.
func (e *Evaluation) variable(expression *Expression) outcome {
	result, known := e.variables[expression]
	if known {
		return result
	}
	if e.variables == nil {
		e.variables = map[*Expression]outcome{}
	}
	e.variables[expression] = outcome{err: errReadsItself, bill: bill{expression: expression}}
	result = e.shared(expression)
	e.variables[expression] = result
	return result
}
