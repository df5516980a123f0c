package reads

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/valyala/fastjson"
)

// maxCandidates bounds the pairs that are compared.
const maxCandidates = 32

// mayConflict records that the values may be proposed for one rule or key, which is an error unless they are equal.
// Between parts of the input, such as containers keyed by name, all that matters then is which are equal to which.
func (f *flow) mayConflict() {
	if f == nil || f.opaque || f.built {
		f.use()
		return
	}
	for _, part := range f.parts {
		part.conflict = true
		part.scalar = part.scalar || len(f.literals) > 0
	}
}

// addConflicts records which of the values that may conflict are equal: for each, the position of the first that equals it.
func (k *Key) addConflicts(s *Shape, value *fastjson.Value) {
	candidates := s.appendCandidates(nil, value)
	if len(candidates) > maxCandidates {
		k.Text = append(k.Text, '!')
		k.add(everything, value)
		return
	}
	for _, candidate := range candidates {
		k.Text = append(k.Text, byte(slices.IndexFunc(candidates, func(other *fastjson.Value) bool { return equal(candidate, other) })))
	}
}

func (s *Shape) appendCandidates(candidates []*fastjson.Value, value *fastjson.Value) []*fastjson.Value {
	if s == nil || !s.holdsConflict {
		return candidates
	}
	if s.conflict {
		candidates = append(candidates, value)
	}
	for _, item := range value.GetArray() {
		candidates = s.each.appendCandidates(candidates, item)
	}
	if s.each != nil {
		value.GetObject().Visit(func(name []byte, member *fastjson.Value) {
			candidates = s.named(name).appendCandidates(candidates, member)
		})
		return candidates
	}
	// The shape's order, not the object's, since that is the order of the rest of the key.
	for _, f := range s.fields {
		if object := value.GetObject(); object != nil && object.Get(f.name) != nil {
			candidates = f.shape.appendCandidates(candidates, object.Get(f.name))
		}
	}
	return candidates
}

// equal is Rego's equality, in which the order of keys and the spelling of numbers do not count.
func equal(a, b *fastjson.Value) bool {
	if a == b || a == nil || b == nil || a.Type() != b.Type() {
		return a == b
	}
	switch a.Type() {
	case fastjson.TypeObject:
		return within(a.GetObject(), b.GetObject()) && within(b.GetObject(), a.GetObject())
	case fastjson.TypeArray:
		return slices.EqualFunc(a.GetArray(), b.GetArray(), equal)
	case fastjson.TypeString:
		return string(a.GetStringBytes()) == string(b.GetStringBytes())
	case fastjson.TypeNumber:
		return ast.Number(a.MarshalTo(nil)).Equal(ast.Number(b.MarshalTo(nil)))
	}
	return true
}

// within reports whether b has all of a's members.
func within(a, b *fastjson.Object) bool {
	if a.Len() > 256 { // looking up each key would be quadratic
		return everything.objectTerm(a, nil).Equal(everything.objectTerm(b, nil))
	}
	same := true
	a.Visit(func(name []byte, _ *fastjson.Value) { same = same && equal(a.Get(string(name)), b.Get(string(name))) })
	return same
}
