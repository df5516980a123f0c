// Package reads finds what a CEL expression can read of its inputs, and writes just that as a key. Start at [Of].
//
// Its claim is that inputs with one key give an expression the same value, at the same cost, or fail alike.
//
// The analysis goes from the root of the expression to its leaves, with a [shape]: how much of a node's value is needed.
// The root is needed whole. For each kind of node, analysis.go then says what is needed of the operands, so that the
// node takes the same steps, costs the same and gives a value that agrees in that shape. What arrives at a name is what
// is read of that input. The claim follows by induction, given four facts:
//
//   - A function depends only on its arguments. An expression that calls any other has no key. Arguments are needed
//     whole, except by a few functions that only measure a value or pass it on, and whose cost depends on sizes alone.
//   - No value changes once it is made. An expression in which one could has no key.
//   - An error may quote what was not read, but no expression can look into an error. The caller must not keep one.
//   - A loop meets a map's keys in any order, as in the apiserver. For all, exists and exists_one that moves only the cost,
//     so a key stands for one of the possible costs. A list that is made from a map has no fixed order, and so no key.
package reads

import (
	"maps"
	"slices"
	"unique"

	"github.com/google/cel-go/common/ast"
)

// A Variable is an expression that later ones read as variables.NAME.
type Variable struct {
	Name string
	AST  *ast.AST
}

// Reads are what some expressions read, by themselves and through variables.
type Reads struct {
	inputs []field
	// UsesVariables is set if an expression names one.
	UsesVariables bool
	// listsInOrder is set if a loop makes a list of something that could be a map.
	listsInOrder bool
}

// Of analyses checked expressions. The variables are in the order of their definition, and pure says which overloads
// depend only on their arguments. It gives nil if a value may depend on more than its inputs.
func Of(expressions []*ast.AST, variables []Variable, pure func(overload string) bool) *Reads {
	a := analysis{pure: pure, inputs: map[string]*shape{}, variables: map[string]*shape{}}
	for _, checked := range expressions {
		a.expression(checked, whole)
	}
	usesVariables := len(a.variables) > 0

	// A variable reads only earlier ones, so all that is needed of it is known when its turn comes.
	for _, variable := range slices.Backward(variables) {
		if needed := a.variables[variable.Name]; needed != nil {
			delete(a.variables, variable.Name)
			a.expression(variable.AST, needed)
		}
	}
	if a.gaveUp || len(a.variables) > 0 || a.listsInOrder && a.makesMap {
		return nil
	}

	r := &Reads{UsesVariables: usesVariables, listsInOrder: a.listsInOrder}
	for _, name := range slices.Sorted(maps.Keys(a.inputs)) {
		r.inputs = append(r.inputs, field{unique.Make(name).Value(), a.inputs[name].packed()})
	}
	return r
}

// Only reports whether no input is read but these. It is false of nil.
func (r *Reads) Only(names ...string) bool {
	return r != nil && !slices.ContainsFunc(r.inputs, func(input field) bool { return !slices.Contains(names, input.name) })
}
