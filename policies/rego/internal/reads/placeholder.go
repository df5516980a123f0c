package reads

import (
	"regexp"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/valyala/fastjson"
)

// Some strings of the input, such as a container's name, decide nothing and are only copied into results,
// letter for letter. Inputs that differ only in those strings have results that differ only there.

// PlaceholderAlphabet has all the characters that a placeholder may have.
const PlaceholderAlphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

func (s *Shape) findCopied() {
	if s.needsAll() {
		s.copied = !s.whole && !s.equated && !s.scalar && !s.reformatted && !slices.ContainsFunc(s.tests, textTest.mayPassPlaceholder)
		return
	}
	for _, f := range s.fields {
		f.shape.findCopied()
	}
	if s.each != nil {
		s.each.findCopied()
	}
}

// isCopied takes only text that no quoting would change, and that fails every test, as a placeholder does.
func (s *Shape) isCopied(value *fastjson.Value) bool {
	if !s.copied || value.Type() != fastjson.TypeString {
		return false
	}
	text := value.GetStringBytes()
	return !slices.ContainsFunc(text, needsQuoting) && s.answers(text) == 0
}

func needsQuoting(c byte) bool {
	return c <= ' ' || c > '~' || c == '"' || c == '\\' || c == '<' || c == '>' || c == '&'
}

// reformat records that the value may be shown in another form than its own.
func (f *flow) reformat() { f.mark(func(s *Shape) { s.reformatted = true }, map[*flow]bool{}) }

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
