package reads

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/valyala/fastjson"
)

// maxRivals bounds the pairs that are compared.
const maxRivals = 32

// compete records that the values may be proposed for one rule or key, which is an error unless they are equal.
// Between parts of the input, such as containers keyed by name, all that matters then is which are equal to which.
func (f *flow) compete() {
	if f == nil || f.opaque || f.built {
		f.use()
		return
	}
	for _, part := range f.parts {
		part.rival = true
		part.scalar = part.scalar || len(f.literals) > 0
	}
}

// addRivalry adds, for each rival in value, the first rival that equals it.
func (k *Key) addRivalry(s *Shape, value *fastjson.Value) {
	rivals := s.appendRivals(nil, value)
	if len(rivals) > maxRivals {
		k.Text = append(k.Text, '!')
		k.add(everything, value)
		return
	}
	for _, rival := range rivals {
		k.Text = append(k.Text, byte(slices.IndexFunc(rivals, func(other *fastjson.Value) bool { return equal(rival, other) })))
	}
}

func (s *Shape) appendRivals(rivals []*fastjson.Value, value *fastjson.Value) []*fastjson.Value {
	if s == nil || !s.holdsRival {
		return rivals
	}
	if s.rival {
		rivals = append(rivals, value)
	}
	for _, item := range value.GetArray() {
		rivals = s.each.appendRivals(rivals, item)
	}
	if s.each != nil {
		value.GetObject().Visit(func(name []byte, member *fastjson.Value) { rivals = s.named(name).appendRivals(rivals, member) })
		return rivals
	}
	// The shape's order, not the object's, since that is the order of the rest of the key.
	for _, f := range s.fields {
		if object := value.GetObject(); object != nil && object.Get(f.name) != nil {
			rivals = f.shape.appendRivals(rivals, object.Get(f.name))
		}
	}
	return rivals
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
