package reads

import (
	"github.com/open-policy-agent/opa/v1/ast"
)

func (a *analysis) call(s *scope, operator ast.Ref, operands []*ast.Term) bool {
	arity := a.compiler.GetArity(operator)
	if arity < 0 || arity > len(operands) {
		return a.giveUp() != nil
	}
	if bindsOutput(s, operator, operands[arity:]) {
		return a.giveUp() != nil
	}
	args := make([]*flow, arity)
	for i := range args {
		args[i] = a.value(s, operands[i])
		if args[i] == nil {
			return false
		}
	}
	var result *flow
	if operator[0].Equal(ast.DefaultRootDocument) {
		result = a.single(rulesUnder(a.compiler, operator), args)
	} else {
		result = builtin(operator.String(), operands, args)
	}
	if len(operands) > arity {
		return a.bind(s, operands[arity], result)
	}
	return result != nil
}

// bindsOutput reports whether a call has the form f(x, "value"). OPA then skips the definitions that give another value,
// and reuses what it found for later calls with equal arguments. Pruning could make two arguments equal.
func bindsOutput(s *scope, operator ast.Ref, output []*ast.Term) bool {
	if len(output) == 0 || !operator[0].Equal(ast.DefaultRootDocument) {
		return false
	}
	name, isVariable := output[0].Value.(ast.Var)
	return !isVariable || !s.isPattern(output[0]) || s.given.Contains(name)
}

// builtin knows the few built-ins that policies pass whole objects through. Most others read all of their arguments.
func builtin(name string, operands []*ast.Term, args []*flow) *flow {
	switch name {
	case ast.ObjectGet.Name:
		return objectGet(args[0], operands[1], args[1]).join(args[2])
	case ast.ArrayConcat.Name:
		_, items := args[0].join(args[1]).entries()
		return arrayOf(items)
	case ast.Or.Name:
		_, members := args[0].join(args[1]).entries()
		return setOf(members)
	case ast.ObjectUnion.Name:
		merged := args[0].join(args[1])
		merged.use()
		return merged
	case ast.Sprintf.Name:
		args[0].use()
		if !copiesText(args[0], args[1]) {
			args[1].reformat()
		}
		return &flow{opaque: true, quotes: args[1:]}
	case ast.Equal.Name, ast.NotEqual.Name:
		switch {
		case ast.IsScalar(operands[0].Value):
			args[1].compareWith(operands[0].Value)
		case ast.IsScalar(operands[1].Value):
			args[0].compareWith(operands[1].Value)
		default:
			compare(args[0], args[1])
		}
	case ast.Count.Name:
		args[0].compare()
		args[0].entries()
		args[0].keys.use()
	case ast.IsObject.Name, ast.IsArray.Name, ast.IsSet.Name, ast.IsString.Name, ast.IsNumber.Name,
		ast.IsBoolean.Name, ast.IsNull.Name, ast.TypeNameBuiltin.Name:
	default:
		return withConstants(name, args)
	}
	return opaque
}

var relations = map[string]relation{
	ast.StartsWith.Name: startsWith, ast.EndsWith.Name: endsWith,
	ast.AnyPrefixMatch.Name: startsWith, ast.AnySuffixMatch.Name: endsWith,
}

// withConstants knows the built-ins that see less of a string where the other operand is a constant.
func withConstants(name string, args []*flow) *flow {
	switch name {
	case ast.StartsWith.Name, ast.EndsWith.Name:
		if args[1].isLiteral() {
			// A collection is an error, but OPA's index lets the rule meet it only if a member passes.
			args[0].orMembers().test(relations[name], args[1])
			return opaque
		}
	case ast.Contains.Name:
		if args[1].isLiteral() {
			args[0].test(contains, args[1])
			return opaque
		}
	case ast.AnyPrefixMatch.Name, ast.AnySuffixMatch.Name:
		if constants := args[1].orMembers(); constants.isLiteral() {
			args[0].orMembers().test(relations[name], constants)
			return opaque
		}
	case ast.Member.Name:
		if _, members := args[1].entries(); args[0].isLiteral() || members.isLiteral() {
			compare(args[0], members)
			return opaque
		}
	case ast.TrimPrefix.Name, ast.TrimSuffix.Name, ast.Trim.Name, ast.TrimLeft.Name, ast.TrimRight.Name:
		if args[0].isLiteral() && args[1].isLiteral() {
			return trimmed(name, args[0], args[1])
		}
	}
	for _, arg := range args {
		arg.use()
	}
	return opaque
}

// objectGet follows a key, or a path that is written out. A key that may be an array may be a path of any length.
func objectGet(object *flow, keyTerm *ast.Term, key *flow) *flow {
	path, isPath := keyTerm.Value.(*ast.Array)
	switch {
	case key.isLiteral():
		return object.at(key)
	case isPath && path.Len() > 0:
		for i := range path.Len() {
			object = object.at(key.fields[index(i)])
		}
		return object
	}
	object.use()
	key.use()
	return opaque
}
