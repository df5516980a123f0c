package reads

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/valyala/fastjson"
)

// maxCandidates bounds the pairs that are compared.
const maxCandidates = 32

// equate records that the values may be compared with each other. Between parts of the input,
// such as the names of volumes and of their mounts, all that matters then is which are equal to which.
func (f *flow) equate() {
	if f == nil || f.opaque || f.built {
		f.use()
		return
	}
	for _, part := range f.parts {
		part.equated = true
		part.scalar = part.scalar || len(f.literals) > 0
	}
}

// mayConflict records that the values may be proposed for one rule or key, which is an error unless they are equal.
//
// What a message quotes may still give way to a placeholder. Two messages that are equal with placeholders in them are
// equal with any texts in their place. So if there is no conflict with placeholders, there is none for any texts.
func (f *flow) mayConflict() {
	if f == nil {
		return
	}
	for _, quoted := range f.quotes {
		quoted.mark(func(s *Shape) { s.proposed = true }, map[*flow]bool{})
	}
	rest := *f
	rest.quotes = nil
	rest.equate()
}

// addEqualities records which of the equated values are equal: for each, the position of the first that equals it.
func (k *Key) addEqualities(s *Shape, value *fastjson.Value) {
	k.candidates = s.appendCandidates(k.candidates, value)
	for _, candidate := range k.candidates {
		if len(k.candidates) > maxCandidates {
			k.add(everything, candidate)
			continue
		}
		first := slices.IndexFunc(k.candidates, func(other *fastjson.Value) bool { return equal(candidate, other) })
		k.Text = append(k.Text, byte(first))
	}
}

func (s *Shape) appendCandidates(candidates []*fastjson.Value, value *fastjson.Value) []*fastjson.Value {
	if s == nil || !s.holdsEquated || value == nil {
		return candidates
	}
	if s.equated {
		candidates = append(candidates, value)
	}
	for _, item := range value.GetArray() {
		candidates = s.each.appendCandidates(candidates, item)
	}
	if s.each != nil {
		value.GetObject().Visit(func(name []byte, held *fastjson.Value) {
			candidates = s.named(name).appendCandidates(candidates, held)
		})
		return candidates
	}
	// The shape's order, not the object's, since that is the order of the rest of the key.
	for _, f := range s.fields {
		if f.shape.holdsEquated {
			candidates = f.shape.appendCandidates(candidates, member(value, f.name))
		}
	}
	return candidates
}

// member is nil unless the value is an object. Get would also take a name as an array's index.
func member(value *fastjson.Value, name string) *fastjson.Value {
	if object := value.GetObject(); object != nil {
		return object.Get(name)
	}
	return nil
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
		return Converter{}.allMembers(everything, a).Equal(Converter{}.allMembers(everything, b))
	}
	same := true
	a.Visit(func(name []byte, _ *fastjson.Value) { same = same && equal(a.Get(string(name)), b.Get(string(name))) })
	return same
}
