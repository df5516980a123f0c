package reads

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
)

// document follows a reference into data.
func (a *analysis) document(s *scope, ref ast.Ref) *flow {
	rules := rulesUnder(a.compiler, ref)
	if len(rules) == 0 {
		return a.follow(s, a.data, ref[1:])
	}
	a.noteLookups(s, ref, rules)

	prefix := rules[0].Ref().GroundPrefix()
	if ref.HasPrefix(prefix) && !slices.ContainsFunc(rules, func(rule *ast.Rule) bool { return !isEntryOf(rule, prefix) }) {
		return a.follow(s, a.remembered(rules, a.entries), ref[len(prefix):])
	}
	name := rules[0].Ref()
	simple := name.IsGround() && ref.HasPrefix(name) && !slices.ContainsFunc(rules, func(rule *ast.Rule) bool {
		return !rule.Ref().Equal(name) || rule.Head.RuleKind() != rules[0].Head.RuleKind()
	})
	if !simple {
		a.useAll(rules)
		return a.follow(s, a.data, ref[1:])
	}

	path := ref[len(name):]
	if rules[0].Head.RuleKind() == ast.SingleValue {
		return a.follow(s, a.remembered(rules, func(rules []*ast.Rule) *flow { return a.single(rules, nil) }), path)
	}
	if len(path) > 0 {
		if pattern, ok := path[0].Value.(ast.Object); ok {
			return a.follow(s, a.set(rules, pattern), path)
		}
	}
	return a.follow(s, a.remembered(rules, func(rules []*ast.Rule) *flow { return a.set(rules, ast.NewObject()) }), path)
}

// remembered follows a document's rules only once.
func (a *analysis) remembered(rules []*ast.Rule, follow func([]*ast.Rule) *flow) *flow {
	known := a.documents[rules[0]]
	if !slices.Equal(known.rules, rules) {
		known = document{rules, follow(rules)}
		a.documents[rules[0]] = known
	}
	return known.value
}

type document struct {
	rules []*ast.Rule
	value *flow
}

// isEntryOf reports whether a rule has the form name[key] := value, with a variable key.
func isEntryOf(rule *ast.Rule, name ast.Ref) bool {
	ref := rule.Ref()
	return rule.Head.RuleKind() == ast.SingleValue && rule.Else == nil && len(ref) == len(name)+1 && ref.GroundPrefix().Equal(name)
}

// entries follows the rules that make up an object.
func (a *analysis) entries(rules []*ast.Rule) *flow {
	object := &flow{built: true}
	for _, rule := range rules {
		s, head := a.memberScope(rule), rule.Head.Ref()
		if a.body(s, rule.Body) {
			object.keys = object.keys.join(a.value(s, head[len(head)-1]))
			object.items = object.items.join(a.value(s, rule.Head.Value))
		}
	}
	object.keys.use()
	object.items.mayConflict()
	return object
}

// rulesUnder finds the definitions that a reference may reach, each with its else branches behind it.
func rulesUnder(compiler *ast.Compiler, ref ast.Ref) []*ast.Rule {
	rules := compiler.GetRulesDynamicWithOpts(ref, ast.RulesOptions{IncludeHiddenModules: true})
	branches := map[*ast.Rule]bool{}
	for _, rule := range rules {
		branches[rule.Else] = true
	}
	rules = slices.DeleteFunc(rules, func(rule *ast.Rule) bool { return branches[rule] })
	slices.SortFunc(rules, func(a, b *ast.Rule) int { return a.Location.Compare(b.Location) })
	return rules
}

// useAll covers whole packages and rules with variables in their heads, by reading all that they produce.
func (a *analysis) useAll(rules []*ast.Rule) {
	for _, rule := range rules {
		if len(rule.Head.Args) > 0 {
			continue
		}
		for branch := rule; branch != nil; branch = branch.Else {
			s := a.memberScope(branch)
			if !a.body(s, branch.Body) {
				continue
			}
			for _, term := range slices.Concat(branch.Head.Ref()[1:], ast.Ref{branch.Head.Key, branch.Head.Value}) {
				if term != nil {
					a.value(s, term).use()
				}
			}
		}
	}
}

// set follows a set-valued rule for the members that fit a pattern. The pattern's strings reach
// into the rule, as in violations[{"msg": msg, "field": "containers"}].
func (a *analysis) set(rules []*ast.Rule, pattern ast.Object) *flow {
	var members *flow
	for _, rule := range rules {
		s := a.memberScope(rule)
		if key, ok := rule.Head.Key.Value.(ast.Object); ok {
			key.Foreach(func(name, member *ast.Term) {
				variable, isVar := member.Value.(ast.Var)
				given := pattern.Get(name)
				if isVar && given != nil && ast.IsScalar(name.Value) && ast.IsScalar(given.Value) {
					s.vars[variable] = literal(given.Value)
				}
			})
		}
		members = members.join(a.yield(s, rule.Body, rule.Head.Key))
	}
	return setOf(members)
}

// single follows a function or a rule that has one value. Two different values are an error,
// so where there can be two, they may conflict.
func (a *analysis) single(rules []*ast.Rule, args []*flow) *flow {
	var result, fallback *flow
	definitions, ambiguous := 0, false
	for _, rule := range rules {
		if rule.Default {
			fallback = a.value(newScope(), rule.Head.Value)
			continue
		}
		definitions++
		for branch := rule; branch != nil; branch = branch.Else {
			value := a.branch(branch, args)
			if value != nil && !ast.IsScalar(branch.Head.Value.Value) {
				ambiguous = ambiguous || !a.hasOneValue(branch)
			}
			result = result.join(value)
		}
	}
	if ambiguous || definitions > 1 {
		result.mayConflict()
	}
	return result.join(fallback)
}

func (a *analysis) hasOneValue(rule *ast.Rule) bool {
	unique, known := a.unique[rule]
	if !known {
		unique = determined(a.compiler, rule.Body, rule.Head.Value, ast.NewVarSet(), rule.Head.Args...)
		a.unique[rule] = unique
	}
	return unique
}

func (a *analysis) branch(rule *ast.Rule, args []*flow) *flow {
	if len(args) != len(rule.Head.Args) {
		return a.giveUp()
	}
	s := newScope()
	s.stops = rule.Head.Value.IsGround()
	for i, parameter := range rule.Head.Args {
		if !a.bind(s, parameter, args[i]) {
			a.skipsTests = true // the index may still pick the rule, and OPA stops early only if all that it picks have one value
			return nil
		}
	}
	return a.yield(s, rule.Body, rule.Head.Value)
}

// determined reports whether the body gives the term at most one value, once the
// known variables and those of the given patterns have theirs.
func determined(compiler *ast.Compiler, body ast.Body, term *ast.Term, known ast.VarSet, given ...*ast.Term) bool {
	free := body.Vars(ast.VarVisitorParams{SkipClosures: true, SkipRefCallHead: true})
	isKnown := func(terms ...*ast.Term) bool {
		for _, term := range terms {
			for name := range term.Vars() {
				if free.Contains(name) && !known.Contains(name) && !ast.ReservedVars.Contains(name) {
					return false
				}
			}
		}
		return true
	}
	for _, pattern := range given {
		learn(known, pattern)
	}
	for before := -1; before != len(known); {
		before = len(known)
		for _, expr := range body {
			operands := expr.Operands()
			switch {
			case expr.Negated || len(operands) == 0:
			case expr.IsEquality() && isKnown(operands[0]):
				learn(known, operands[1])
			case expr.IsEquality() && isKnown(operands[1]):
				learn(known, operands[0])
			case isFunction(compiler, expr) && isKnown(operands[:len(operands)-1]...):
				learn(known, operands[len(operands)-1])
			}
		}
	}
	return isKnown(term)
}

// isFunction reports whether the expression is a call with one result, in its last operand.
func isFunction(compiler *ast.Compiler, expr *ast.Expr) bool {
	builtin := ast.BuiltinMap[expr.Operator().String()]
	return compiler.GetArity(expr.Operator()) == len(expr.Operands())-1 && (builtin == nil || !builtin.Relation)
}

// learn adds the variables that a pattern's value fixes.
func learn(known ast.VarSet, pattern *ast.Term) {
	switch value := pattern.Value.(type) {
	case ast.Var:
		known.Add(value)
	case *ast.Array:
		value.Foreach(func(item *ast.Term) { learn(known, item) })
	case ast.Object:
		value.Foreach(func(key, member *ast.Term) {
			if ast.IsScalar(key.Value) {
				learn(known, member)
			}
		})
	}
}
