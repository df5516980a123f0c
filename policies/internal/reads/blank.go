package reads

import (
	"regexp"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/valyala/fastjson"
)

// A blank is a string of the input, such as a container's name, that decides nothing and is only copied into
// results, letter for letter. Inputs that differ only in their blanks have results that differ only there.

// Blanked is [Shape.Term] with a stand-in for each blank, in the order of [Key.Blanks].
func (s *Shape) Blanked(value *fastjson.Value, standIn func() string) *ast.Term {
	return s.term(value, standIn)
}

func (s *Shape) findBlanks() {
	if s.needsAll() {
		s.blank = !s.whole && !s.rival && !s.scalar && !s.pinned
		return
	}
	for _, f := range s.fields {
		f.shape.findBlanks()
	}
	if s.each != nil {
		s.each.findBlanks()
	}
}

// isBlank takes only text that no quoting would change.
func (s *Shape) isBlank(value *fastjson.Value) bool {
	return s.blank && value.Type() == fastjson.TypeString && !slices.ContainsFunc(value.GetStringBytes(), func(c byte) bool {
		return c <= ' ' || c > '~' || c == '"' || c == '\\' || c == '<' || c == '>' || c == '&'
	})
}

// pin records that the value may be shown in another form than its own.
func (f *flow) pin() { f.mark(func(s *Shape) { s.pinned = true }, map[*flow]bool{}) }

// plainFormat has no verb that pads, cuts or encodes.
var plainFormat = regexp.MustCompile(`^(?:[^%]|%[vsqd%])*$`)

// copiesText reports whether sprintf would copy the strings among its values, each to a place that does not depend on it.
func copiesText(format, values *flow) bool {
	return format.isLiteral() && !values.holdsSet() && !slices.ContainsFunc(format.literals, func(literal ast.Value) bool {
		text, _ := literal.(ast.String)
		return !plainFormat.MatchString(string(text))
	})
}

// holdsSet matters because a set is printed in the order of its members.
func (f *flow) holdsSet() bool {
	if f == nil {
		return false
	}
	for _, member := range f.fields {
		if member.holdsSet() {
			return true
		}
	}
	return f.set || f.items.holdsSet()
}
