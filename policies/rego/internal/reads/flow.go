package reads

import (
	"maps"
	"slices"
	"strconv"

	"github.com/open-policy-agent/opa/v1/ast"
)

// maxLiterals bounds how many constants a flow tells apart.
const maxLiterals = 32

// A flow is everything that a Rego value may be. Flows are never edited once made.
// The nil flow is no value at all: what follows it in a body is never evaluated.
type flow struct {
	parts    []*Shape    // one of these parts of the input
	literals []ast.Value // one of these strings or integers
	opaque   bool        // anything that depends only on what has been marked as read
	quotes   []*flow     // a string that was formatted from these

	built  bool                // a collection that the policy built, holding:
	fields map[ast.Value]*flow // these under constant keys or indexes,
	keys   *flow               // and under these keys,
	items  *flow               // these;
	set    bool                // perhaps as a set, whose order and size depend on all of each member
}

var opaque = &flow{opaque: true}

func (f *flow) join(g *flow) *flow {
	switch {
	case f == nil || f == g:
		return g
	case g == nil:
		return f
	}
	joined := &flow{
		parts:    union(f.parts, g.parts),
		literals: union(f.literals, g.literals),
		opaque:   f.opaque || g.opaque,
		quotes:   union(f.quotes, g.quotes),
		built:    f.built || g.built,
		fields:   f.fields,
		keys:     f.keys.join(g.keys),
		items:    f.items.join(g.items),
		set:      f.set || g.set,
	}
	if len(joined.literals) > maxLiterals {
		joined.literals, joined.opaque = nil, true
	}
	if len(g.fields) > 0 {
		joined.fields = maps.Clone(g.fields)
		for key, value := range f.fields {
			joined.fields[key] = value.join(g.fields[key])
		}
	}
	return joined
}

func union[T comparable](a, b []T) []T {
	a = slices.Clip(a)
	for _, item := range b {
		if !slices.Contains(a, item) {
			a = append(a, item)
		}
	}
	return a
}

func literal(value ast.Value) *flow {
	switch value := value.(type) {
	case ast.String:
		return &flow{literals: []ast.Value{value}}
	case ast.Number:
		if n, err := strconv.ParseInt(string(value), 10, 32); err == nil {
			return &flow{literals: []ast.Value{index(int(n))}}
		}
	}
	return opaque
}

func index(i int) ast.Value { return ast.Number(strconv.Itoa(i)) }

func setOf(members *flow) *flow { return &flow{built: true, set: true, keys: members, items: members} }

func arrayOf(items *flow) *flow { return &flow{built: true, keys: opaque, items: items} }

// isLiteral reports whether the value is surely one of the flow's literals.
func (f *flow) isLiteral() bool {
	return f != nil && len(f.parts) == 0 && !f.opaque && !f.built
}

// at looks up a key that has a value.
func (f *flow) at(key *flow) *flow {
	if f == nil || key == nil {
		return nil
	}
	key.use()
	f.keys.use()
	if !key.isLiteral() {
		_, value := f.entries()
		return value
	}
	found := f.items
	if f.opaque {
		found = found.join(opaque)
	}
	for _, name := range key.literals {
		found = found.join(f.fields[name])
		for _, part := range f.parts {
			if name, ok := name.(ast.String); ok {
				found = found.join(&flow{parts: []*Shape{part.field(string(name))}})
			} else {
				found = found.join(&flow{parts: []*Shape{part.every()}})
			}
		}
	}
	return found
}

// entries iterates. For the input, that reads every key.
func (f *flow) entries() (key, value *flow) {
	if f == nil {
		return nil, nil
	}
	key, value = f.keys, f.items
	if f.opaque {
		key, value = key.join(opaque), value.join(opaque)
	}
	for name, member := range f.fields {
		key, value = key.join(literal(name)), value.join(member)
	}
	for _, part := range f.parts {
		key, value = key.join(opaque), value.join(&flow{parts: []*Shape{part.every()}})
	}
	return key, value
}

// use records that all of the value matters.
func (f *flow) use() { f.mark(func(s *Shape) { s.whole = true }, map[*flow]bool{}) }

// show records that the value may be reported.
func (f *flow) show() { f.mark(func(s *Shape) { s.shown = true }, map[*flow]bool{}) }

func (f *flow) mark(apply func(*Shape), seen map[*flow]bool) {
	if f == nil || seen[f] {
		return
	}
	seen[f] = true
	for _, part := range f.parts {
		apply(part)
	}
	for _, quoted := range f.quotes {
		quoted.mark(apply, seen)
	}
	for _, member := range f.fields {
		member.mark(apply, seen)
	}
	f.keys.mark(apply, seen)
	f.items.mark(apply, seen)
}

// compare records a test against a scalar, which any collection fails whatever it holds.
func (f *flow) compare() {
	if f == nil {
		return
	}
	for _, part := range f.parts {
		part.scalar = true
	}
	for _, quoted := range f.quotes {
		quoted.use()
	}
}

// compareWith is compare for a scalar that is written out.
func (f *flow) compareWith(scalar ast.Value) {
	if constant := literal(scalar); constant.isLiteral() {
		f.test(equals, constant)
	} else {
		f.compare()
	}
}

// report records that the value is a rule's result: all of it is shown, and whether it is empty matters.
func (f *flow) report() {
	if f == nil {
		return
	}
	f.show()
	(&flow{parts: f.parts, quotes: f.quotes}).use()
}
