package reads

import (
	"cmp"
	"slices"
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/parser"
)

// maxShapes ends the analysis of variables that each double what is needed of the one before.
const maxShapes = 1000

const variablesName = "variables"

// An analysis gathers what is needed of each name.
type analysis struct {
	pure    func(overload string) bool
	checked *ast.AST

	inputs, variables map[string]*shape
	// locals are the names that the enclosing loops bind, the innermost last.
	locals []*field

	listsInOrder, makesMap, gaveUp bool
}

func (a *analysis) expression(checked *ast.AST, needed *shape) {
	a.checked = checked
	a.need(checked.Expr(), needed)
}

// need finds what must be read for a node to be evaluated, and for its value to be known in a shape.
func (a *analysis) need(node ast.Expr, needed *shape) {
	a.gaveUp = a.gaveUp || needed.size > maxShapes
	if a.gaveUp {
		return
	}
	switch node.Kind() {
	case ast.LiteralKind:
	case ast.IdentKind:
		a.name(node, needed)
	case ast.SelectKind:
		a.selection(node.AsSelect(), needed)
	case ast.CallKind:
		a.call(node, needed)
	case ast.ComprehensionKind:
		a.loop(node, needed)
	case ast.ListKind:
		a.needAll(node.AsList().Elements(), cmp.Or(needed.items, least))
	case ast.MapKind:
		for _, entry := range node.AsMap().Entries() {
			a.makesMap = true
			a.need(entry.AsMapEntry().Key(), whole)
			a.need(entry.AsMapEntry().Value(), whole)
		}
	default:
		a.gaveUp = true
	}
}

func (a *analysis) needAll(nodes []ast.Expr, needed *shape) {
	for _, node := range nodes {
		a.need(node, needed)
	}
}

func (a *analysis) is(node ast.Expr, kind types.Kind) bool {
	return a.checked.GetType(node.ID()).Kind() == kind
}

func (a *analysis) local(name string) *field {
	for _, local := range slices.Backward(a.locals) {
		if local.name == name {
			return local
		}
	}
	return nil
}

func (a *analysis) name(node ast.Expr, needed *shape) {
	name := node.AsIdent()
	switch local := a.local(name); {
	case local != nil:
		local.shape = union(local.shape, needed)
	case name == variablesName:
		a.gaveUp = true // it could be any of them
	case !a.is(node, types.TypeKind):
		a.inputs[name] = union(a.inputs[name], needed)
	}
}

func (a *analysis) selection(s ast.SelectExpr, needed *shape) {
	if s.IsTestOnly() {
		needed = least
	}
	name := s.FieldName()
	if s.Operand().AsIdent() != variablesName || a.local(variablesName) != nil {
		a.need(s.Operand(), member(name, needed))
		return
	}
	if strings.Contains(name, "__") {
		a.gaveUp = true // it is an escape, which stands for another name
	}
	a.variables[name] = union(a.variables[name], needed)
}

func (a *analysis) call(node ast.Expr, needed *shape) {
	call := node.AsCall()
	function, args := call.FunctionName(), call.Args()
	if call.IsMemberFunction() {
		args = append([]ast.Expr{call.Target()}, args...)
	}
	impure := func(overload string) bool { return !a.pure(overload) }
	if function != operators.OptSelect && slices.ContainsFunc(a.checked.GetOverloadIDs(node.ID()), impure) {
		a.gaveUp = true
		return
	}

	switch function {
	case operators.Index, operators.OptIndex, operators.OptSelect:
		a.index(args[0], args[1], needed)
	case operators.Conditional:
		a.need(args[0], whole)
		a.needAll(args[1:], needed)
	case operators.Add:
		a.needAll(args, union(needed, length))
	case operators.In:
		a.need(args[0], whole)
		a.need(args[1], each(whole, nil))
	case operators.Equals, operators.NotEquals:
		a.comparison(args)
	case overloads.Size:
		a.needAll(args, length)
	case "hasValue":
		a.needAll(args, least)
	case overloads.TypeConvertDyn, "optional.of", "value", "or", "orValue", "@or", "@orValue":
		a.needAll(args, needed)
	default:
		a.makesMap = a.makesMap || a.is(node, types.MapKind)
		a.needAll(args, whole)
	}
}

func (a *analysis) index(operand, index ast.Expr, needed *shape) {
	if name, isName := index.AsLiteral().(types.String); isName {
		a.need(operand, member(string(name), needed))
		return
	}
	a.need(index, whole)
	a.need(operand, each(needed, needed))
}

// comparison with null is settled by the type. It costs nothing if the other side is empty, and otherwise one.
func (a *analysis) comparison(sides []ast.Expr) {
	if slices.ContainsFunc(sides, func(side ast.Expr) bool { return side.AsLiteral() == types.NullValue }) {
		a.needAll(sides, least)
	} else {
		a.needAll(sides, whole)
	}
}

func (a *analysis) loop(node ast.Expr, needed *shape) {
	loop := node.AsComprehension()
	if !strings.HasPrefix(loop.AccuVar(), "@") {
		// This is cel.bind, optMap or optFlatMap. If the name is given an empty list, CEL lets + append to that very list,
		// wherever it has been passed. So its value can depend on what other expressions read.
		a.gaveUp = true
		return
	}
	outer := len(a.locals)
	accumulator, first, second := &field{name: loop.AccuVar()}, &field{name: loop.IterVar()}, &field{name: loop.IterVar2()}

	a.locals = append(a.locals, accumulator)
	a.need(loop.Result(), needed)

	// The macros that make a list only append to it, and their arguments cannot name it. Any other accumulator is needed whole.
	accumulated := whole
	if loop.AccuVar() == parser.HiddenAccumulatorName && loop.AccuInit().Kind() == ast.ListKind {
		accumulated = union(accumulator.shape, least)
	}
	a.locals = append(a.locals, first, second)
	a.need(loop.LoopCondition(), whole)
	a.need(loop.LoopStep(), accumulated)
	a.locals = a.locals[:outer]

	a.need(loop.AccuInit(), accumulated)
	if loop.HasIterVar2() {
		a.need(loop.IterRange(), each(union(second.shape, least), second.shape))
	} else {
		a.need(loop.IterRange(), each(union(first.shape, least), nil))
	}
	a.makesMap = a.makesMap || a.is(node, types.MapKind)
	a.listsInOrder = a.listsInOrder || loop.AccuInit().Kind() == ast.ListKind && loop.IterRange().Kind() != ast.ListKind
}
