package reads

import (
	"maps"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
)

// budget bounds the expressions visited. Functions are followed anew at each call, which can be exponential.
const budget = 50_000

// A Query is what to analyse.
type Query struct {
	Compiler *ast.Compiler
	// Rules are the documents that are evaluated.
	Rules []ast.Ref
	// Under, if set, is the member of input that the shape describes. Constants are its other members.
	Under     string
	Constants map[string]*ast.Term
}

// Analyze follows values from the input through the compiled rules, and returns what they read.
func Analyze(q Query) *Shape {
	shape := new(Shape)
	a := newAnalysis(q.Compiler, &flow{parts: []*Shape{shape}}, opaque)
	if q.Under != "" {
		a.input = &flow{built: true, fields: map[ast.Value]*flow{ast.String(q.Under): a.input}}
		for name, constant := range q.Constants {
			a.input.fields[ast.String(name)] = a.value(newScope(), constant)
		}
	}
	for _, rule := range q.Rules {
		a.reference(newScope(), rule).report()
	}
	if a.lost {
		shape.whole = true // what was found until then still names paths
		return shape
	}
	shape.settle()
	shape.findCopied()
	shape.stopsInSet, shape.skipsTests = a.stopsInSet && a.setsHoldInput, a.skipsTests
	return shape
}

type analysis struct {
	compiler  *ast.Compiler
	input     *flow
	data      *flow                  // what is in data beside the rules
	documents map[*ast.Rule]document // those already followed, by their first rule
	unique    map[*ast.Rule]bool     // whether a rule's body gives it at most one value
	lookedUp  map[*ast.Rule]bool     // those that a reference gives a key
	steps     int
	lost      bool // something was not understood
	// skipsTests is set if a body cannot reach a test of the input.
	skipsTests bool
	cutShort   bool // some body cannot be run to its end
	// What is known of the sets that are iterated.
	stopsInSet, setsHoldInput bool
}

func newAnalysis(compiler *ast.Compiler, input, data *flow) *analysis {
	return &analysis{
		compiler: compiler, input: input, data: data,
		documents: map[*ast.Rule]document{}, unique: map[*ast.Rule]bool{}, lookedUp: map[*ast.Rule]bool{},
	}
}

func (a *analysis) giveUp() *flow {
	a.lost = true
	return nil
}

// body reports whether the end of the body can be reached.
func (a *analysis) body(s *scope, body ast.Body) bool {
	for i, expr := range body {
		a.steps++
		if a.steps > budget || len(expr.With) > 0 {
			a.giveUp()
		}
		switch {
		case a.lost:
			return false
		case expr.Negated:
			a.expression(s.nested(false), expr)
		case !a.expression(s, expr):
			a.cutShort = true
			a.skipsTests = a.skipsTests || slices.ContainsFunc(body[i:], s.mayBeIndexed)
			s.useBound(s.given)
			return false
		}
	}
	return true
}

func (a *analysis) expression(s *scope, expr *ast.Expr) bool {
	switch terms := expr.Terms.(type) {
	case *ast.Term:
		return a.value(s, terms) != nil
	case []*ast.Term:
		if expr.IsEquality() {
			return a.equate(s, terms[1], terms[2])
		}
		return a.call(s, expr.Operator(), terms[1:])
	case *ast.Every:
		inner := s.nested(true)
		key, value := a.iterate(inner, a.value(s, terms.Domain))
		if a.bind(inner, terms.Key, key) && a.bind(inner, terms.Value, value) {
			a.body(inner, terms.Body)
		}
	case *ast.Not:
		a.body(s.nested(false), terms.Body)
	default:
		a.giveUp()
	}
	return true
}

func (a *analysis) equate(s *scope, left, right *ast.Term) bool {
	if s.isPattern(right) || ast.IsScalar(right.Value) && !s.isPattern(left) {
		left, right = right, left
	}
	return a.bind(s, left, a.value(s, right))
}

// bind unifies a term with a value, and reports whether that can succeed.
func (a *analysis) bind(s *scope, term *ast.Term, value *flow) bool {
	if value == nil {
		return false
	}
	if ast.IsScalar(term.Value) {
		value.compareWith(term.Value)
		return true
	}
	if !s.isPattern(term) {
		other := a.value(s, term)
		compare(value, other)
		return other != nil
	}
	switch pattern := term.Value.(type) {
	case *ast.Array:
		value.entries() // the length must agree
		for i := range pattern.Len() {
			if !a.bind(s, pattern.Elem(i), value.at(literal(index(i)))) {
				return false
			}
		}
	case ast.Object:
		value.entries()
		return !pattern.Until(func(key, member *ast.Term) bool { return !a.bind(s, member, value.at(a.value(s, key))) })
	case ast.Var:
		s.vars[pattern] = value
	}
	return true
}

func compare(a, b *flow) {
	switch {
	case a.isLiteral():
		b.test(equals, a)
	case b.isLiteral():
		a.test(equals, b)
	default:
		a.join(b).equate()
	}
}

func (a *analysis) value(s *scope, term *ast.Term) *flow {
	switch value := term.Value.(type) {
	case ast.Null, ast.Boolean, ast.Number, ast.String:
		return literal(value)
	case ast.Var:
		return a.reference(s, ast.Ref{term})
	case ast.Ref:
		return a.reference(s, value)
	case *ast.Array:
		array := &flow{built: true, fields: map[ast.Value]*flow{}}
		for i := range value.Len() {
			array.fields[index(i)] = a.value(s, value.Elem(i))
		}
		return array
	case ast.Set:
		var members *flow
		value.Foreach(func(member *ast.Term) { members = members.join(a.value(s, member)) })
		return setOf(members)
	case ast.Object:
		return a.object(s, value)
	}
	// OPA makes some comprehensions once, for every value that their outer variables could have, and meets the errors of all.
	if index := a.compiler.ComprehensionIndex(term); index != nil {
		a.comprehension(s.without(index.Keys), term)
	}
	return a.comprehension(s, term)
}

func (a *analysis) comprehension(s *scope, term *ast.Term) *flow {
	switch c := term.Value.(type) {
	case *ast.ArrayComprehension:
		return arrayOf(a.yield(s.nested(true), c.Body, c.Term))
	case *ast.SetComprehension:
		return setOf(a.yield(s.nested(false), c.Body, c.Term))
	case *ast.ObjectComprehension:
		return a.objectComprehension(s, c)
	}
	return a.giveUp()
}

func (a *analysis) yield(s *scope, body ast.Body, term *ast.Term) *flow {
	if !a.body(s, body) {
		return nil
	}
	return a.value(s, term)
}

func (a *analysis) object(s *scope, object ast.Object) *flow {
	result := &flow{built: true, fields: map[ast.Value]*flow{}}
	object.Foreach(func(k, v *ast.Term) {
		key, member := a.value(s, k), a.value(s, v)
		if name, ok := k.Value.(ast.String); ok {
			result.fields[name] = member
			return
		}
		key.use()
		result.keys, result.items = result.keys.join(key), result.items.join(member)
	})
	return result
}

func (a *analysis) objectComprehension(s *scope, c *ast.ObjectComprehension) *flow {
	inner := s.nested(false)
	if !a.body(inner, c.Body) {
		return &flow{built: true}
	}
	key, value := a.value(inner, c.Key), a.value(inner, c.Value)
	key.use()
	if !determined(a.compiler, c.Body, c.Value, ast.NewVarSet(slices.Collect(maps.Keys(s.vars))...), c.Key) {
		value.mayConflict()
	}
	return &flow{built: true, keys: key, items: value}
}

func (a *analysis) reference(s *scope, ref ast.Ref) *flow {
	name, ok := ref[0].Value.(ast.Var)
	switch {
	case ref[0].Equal(ast.DefaultRootDocument):
		return a.document(s, ref)
	case ref[0].Equal(ast.InputRootDocument):
		return a.follow(s, a.input, ref[1:])
	case !ok || s.vars[name] == nil:
		return a.giveUp()
	}
	return a.follow(s, s.vars[name], ref[1:])
}

func (a *analysis) follow(s *scope, value *flow, path ast.Ref) *flow {
	for _, operand := range path {
		if value == nil {
			return nil
		}
		if !s.isPattern(operand) {
			value = value.at(a.value(s, operand))
			continue
		}
		var key *flow
		key, value = a.iterate(s, value)
		if !a.bind(s, operand, key) {
			return nil
		}
	}
	return value
}

// iterate is entries, with a care for sets: their order depends on all of each member, read or not.
func (a *analysis) iterate(s *scope, collection *flow) (key, value *flow) {
	if collection != nil && collection.set {
		if s.ordered {
			collection.keys.use()
		}
		a.stopsInSet = a.stopsInSet || s.stops
		collection.keys.mark(func(*Shape) { a.setsHoldInput = true }, map[*flow]bool{})
	}
	return collection.entries()
}
